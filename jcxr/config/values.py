"""Changes a config's values, and checks them before any work starts."""

import math
from collections.abc import Callable, Collection, Mapping
from typing import Any

from flax.traverse_util import flatten_dict
from ml_collections import ConfigDict

from jcxr.config.defaults import defaults
from jcxr.data.augment.policies import AUGMENTATIONS
from jcxr.errors import InputError, suggest
from jcxr.imaging.kinds import read_kinds
from jcxr.imaging.preprocessing import MAX_SIZE, MIN_SIZE, STEPS
from jcxr.inference.options import OPENING_GRID
from jcxr.models.outputs import IMAGE
from jcxr.training.data_parallel import PRECISIONS
from jcxr.training.optimisers import OPTIMISERS, SCHEDULES
from jcxr.training.task import LOSSES

_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_PARSERS: dict[type, tuple[Callable[[str], Any], str]] = {
    bool: (lambda text: _BOOLEANS[text.lower()], "true or false"),
    int: (int, "a whole number"),
    float: (float, "a number"),
    str: (str, "text"),
}
_CHOICES: dict[str, Collection[str]] = {
    "augment.name": AUGMENTATIONS,
    "data.steps": STEPS,
    "loss": LOSSES,
    "optimiser.name": OPTIMISERS,
    "optimiser.schedule": SCHEDULES,
    "train.precision": PRECISIONS,
}
# Any other number may be anything from 0 up.
_RANGES = {
    "seed": (0, 2**31 - 1),
    "data.size": (MIN_SIZE, MAX_SIZE),
    "data.clip_percent": (0, 49),
    "data.margin": (0, 1),
    "augment.clutter": (0, 1),
    "augment.decoys": (0, 1),
    "augment.disease": (0, 1),
    "augment.flip": (0, 1),
    "augment.markers": (0, 1),
    "augment.shutter": (0, 1),
    "demo.phantoms": (3, math.inf),
    "model.fold": (1, 64),
    "model.levels": (1, 10),
    "model.width": (1, math.inf),
    "optimiser.clip_norm": (1e-9, math.inf),
    "predict.opening": (0, OPENING_GRID),
    "teacher.min_agreement": (0, 1),
    "teacher.rounds": (0, 10),
    "train.unmasked_share": (0.05, 0.95),
    "train.prior": (0, 0.5),
    "train.accumulate": (1, math.inf),
    "train.batch_size": (1, math.inf),
    "train.log_every": (1, math.inf),
    "train.max_repeats": (1, 1000),
}


def flatten(config: ConfigDict) -> dict[str, Any]:
    """Returns the values of `config` by dotted key, such as `train.steps`."""
    return flatten_dict(config.to_dict(), sep=".")


def resolve(config: ConfigDict, overrides: Mapping[str, str], *, demo: bool) -> ConfigDict:
    """Applies the demonstration's values if asked to, then `overrides`, and checks the result.

    Args:
        config: is changed in place, and returned.
        overrides: values as text, by dotted key.

    Raises:
        InputError: if a key is unknown, or a value is of the wrong type or out of range.
    """
    changes = {key: _parse(config, key, text) for key, text in overrides.items()}
    config.update_from_flattened_dict(changes)  # Some may be the demonstration's own.
    if demo:
        config.update({key: value for key, value in config.demo.items() if key != "phantoms"})
    if "train.epochs" in overrides:
        config.train.steps = 0
    config.update_from_flattened_dict(changes)
    _check(flatten(config))
    return config


def _parse(config: ConfigDict, key: str, text: str) -> Any:
    values = flatten(config)
    if key not in values:
        raise InputError(f"The config has no key {key}. {suggest(key, values)}")
    kind = type(flatten(defaults()).get(key, values[key]))
    if kind not in _PARSERS:
        raise InputError(f"{key} cannot be set by a flag. Set it in a config file.")
    parser, wanted = _PARSERS[kind]
    try:
        return parser(text)
    except (KeyError, ValueError):
        raise InputError(f"--config.{key} takes {wanted}, not {text!r}.") from None


def _check(values: Mapping[str, Any]) -> None:
    known = flatten(defaults())
    if missing := known.keys() - values.keys():
        raise InputError(f"The config lacks {min(missing)}. Start from jcxr.config.defaults().")
    for key, value in values.items():
        if key not in known and not key.startswith(("model.", "demo.")):
            raise InputError(f"The config sets {key}, which nothing reads. {suggest(key, known)}")
        if key in known and not _is_like(value, known[key]):
            raise InputError(f"{key} takes {_PARSERS[type(known[key])][1]}, not {value!r}.")
        if key in _CHOICES and value not in _CHOICES[key]:
            raise InputError(f"{key} cannot be {value!r}. {suggest(value, _CHOICES[key])}")
        low, high = _RANGES.get(key, (0, math.inf))
        if isinstance(value, int | float) and not (low <= value <= high and math.isfinite(value)):
            limits = f"at least {low}" if high == math.inf else f"from {low} to {high}"
            raise InputError(f"{key} cannot be {value}. It must be {limits}.")
    read_kinds(values["kinds"], "The config's kinds")
    if values["train.batch_size"] % values["train.accumulate"]:
        raise InputError("train.accumulate must divide train.batch_size, which it splits in parts.")
    if LOSSES[values["loss"]][0] == IMAGE:
        _check_bone_suppression(values)


def _is_like(value: object, default: object) -> bool:
    """Says whether `value` has the type of `default`. A whole number will do for any number."""
    return isinstance(value, int | float if isinstance(default, float) else type(default))


def _check_bone_suppression(values: Mapping[str, Any]) -> None:
    if values["data.steps"] != "none" or values["lung_model"]:
        raise InputError(
            "Bone suppression learns from whole films. Set no data.steps or lung_model."
        )
    if values["heads"] or values["teacher.model"] or values["teacher.rounds"]:
        raise InputError("Bone suppression learns from pairs of films. Set no heads or teacher.")
    if values["predict.shape_model"]:
        raise InputError("Bone suppression has no masks to refine. Set no predict.shape_model.")
