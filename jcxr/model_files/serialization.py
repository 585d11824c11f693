"""A trained model as one safetensors file, which describes itself and holds no code.

The models within it (members, lung models and bone models) are its numbered parts. Each is stored
once, and before any part that refers to it.
"""

import dataclasses
import hashlib
import json
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
import safetensors.numpy
from flax.traverse_util import flatten_dict, unflatten_dict

from jcxr.data.case import SplitRule
from jcxr.errors import InputError
from jcxr.imaging.kinds import lesions_of_version_4
from jcxr.imaging.preprocessing import MAX_SIZE, MIN_SIZE, STEPS, Preprocessing
from jcxr.imaging.structures import Structures, names_with_unions
from jcxr.inference.segmenter import OPENING_GRID
from jcxr.io import formats
from jcxr.methods import stacking
from jcxr.methods.shape_model import Shape
from jcxr.model_files.contents import (
    Ensemble,
    PredictOptions,
    StoredModel,
    TrainedNetwork,
    UnsupervisedMethod,
    suppresses_bones,
)
from jcxr.model_files.locations import UNSUPERVISED, locate
from jcxr.models.network import ACTIVATIONS, Network, Variables

Location = str | os.PathLike[str]
Description = dict[str, Any]

_HELPERS = ("lung_model", "bone_model")
_DAMAGE = (
    *(safetensors.SafetensorError, ArithmeticError, AttributeError, LookupError),
    *(RecursionError, TypeError, ValueError),
)


def to_bytes(model: StoredModel) -> bytes:
    """In the oldest format that holds `model`, so that its bytes, which name it, never change."""
    parts: dict[str, tuple[Description, Variables]] = {}

    def refer(part: StoredModel) -> int:
        if (key := digest(part)) not in parts:
            parts[key] = _pack(part, refer)
        return list(parts).index(key)

    about, arrays = _pack(model, refer)
    if parts:
        about["parts"] = [description for description, _ in parts.values()]
        about["format"] = max(each["format"] for each in (about, *about["parts"]))
        arrays["parts"] = {str(n): part for n, (_, part) in enumerate(parts.values())}
    tensors = flatten_dict(jax.tree.map(np.ascontiguousarray, arrays), sep="/")
    return safetensors.numpy.save(tensors, {"jcxr": json.dumps(about, sort_keys=True)})


def digest(model: StoredModel) -> str:
    return hashlib.sha256(to_bytes(model)).hexdigest()[:16]


def read_model(model: Location) -> StoredModel:
    """Reads a model file, the model of a run or an ensemble's folder, or a bundled one."""
    if model in UNSUPERVISED:
        return UnsupervisedMethod(str(model))
    path = locate(model)
    try:
        return _read(path)
    except _DAMAGE as error:
        raise InputError(
            f"{path} is damaged or is not a jcxr model ({error}). Make one with `jcxr export`."
        ) from None


def read_network(model: Location) -> TrainedNetwork:
    """`read_model`, where only one network will do."""
    if isinstance(found := read_model(model), UnsupervisedMethod):
        raise InputError(f"{model} has no network, and this takes one. Give a trained model.")
    if isinstance(found, Ensemble):
        raise InputError(f"{model} is an ensemble, and this takes one network. Give a member.")
    return found


def _pack(model: StoredModel, refer: Callable[[StoredModel], int]) -> tuple[Description, Variables]:
    if isinstance(model, UnsupervisedMethod):
        return {"format": 4, "rules": model.name}, {}
    if isinstance(model, Ensemble):
        members = [refer(member) for member in model.members]
        return {"format": 4, "members": members, "method": model.method}, {**model.variables}
    before, after = dataclasses.asdict(model.preprocessing), dataclasses.asdict(model.inference)
    helpers = {name: refer(part) for name in _HELPERS if (part := getattr(model, name))}
    needs = {
        2: before["trim_borders"] or after["average_flips"],
        3: model.shapes,
        4: helpers or after["opening"] or suppresses_bones(model),
        5: model.split_rule.version > 1
        or model.structures.lesions != lesions_of_version_4(model.structures.names),
    }
    version = max((version for version, needed in needs.items() if needed), default=1)
    if version < 4:
        del before["steps"], before["margin"], before["square"], after["opening"]
    if version < 4 and not needs[2]:
        del before["trim_borders"], after["average_flips"]
    about = {
        "format": version,
        "network": model.network.name,
        "options": dict(model.network.options),
        "structures": model.structures.names,
        "activation": model.network.activation,
        "preprocessing": before,
        "inference": after,
        "synthetic": model.synthetic,
        "split_seed": model.split_rule.seed,
    }
    if version >= 5:
        about |= {"lesions": model.structures.lesions, "split_version": model.split_rule.version}
    shapes = {
        name: {
            str(n): {k: x.view(np.float32) for k, x in piece._asdict().items()}
            for n, piece in enumerate(pieces)
        }
        for name, pieces in model.shapes.items()
    }
    return about | helpers, {**model.variables, "shapes": shapes}


def _read(path: Path) -> StoredModel:
    with safetensors.safe_open(path, "numpy") as file:
        if "jcxr" not in (file.metadata() or {}):
            raise ValueError("it has no description")
        about = json.loads(file.metadata()["jcxr"])
        formats.require_known(path, about["format"], formats.MODEL_FILE)
        names = file.keys()
        arrays = unflatten_dict({name: file.get_tensor(name) for name in names}, sep="/")
    if not all(np.isfinite(array).all() for array in jax.tree.leaves(arrays)):
        raise ValueError("some of its weights are NaN or infinite")
    stored, parts = arrays.pop("parts", {}), list[Any]()
    for n, description in enumerate(about.get("parts", ())):
        parts.append(_unpack(description, stored.get(str(n), {}), parts))
    return _unpack(about, arrays, parts)


def _unpack(about: Description, variables: Variables, parts: Sequence[Any]) -> StoredModel:
    if "rules" in about:
        return UnsupervisedMethod(UNSUPERVISED[UNSUPERVISED.index(about["rules"])])
    if "members" in about:
        return _ensemble(tuple(parts[n] for n in about["members"]), about["method"], variables)
    if "split_version" not in about:  # Format 4 or lower, unless one of its parts needs more.
        about = about | {"lesions": lesions_of_version_4(about["structures"]), "split_version": 1}
    structures = Structures(tuple(about["structures"]), tuple(about["lesions"]))
    if not {*structures.lesions} <= {*structures.names}:
        raise ValueError("it has a lesion that is no structure")
    if any(name in ("", "..") or Path(name).name != name for name in structures.names):
        raise ValueError("a structure's name is a path")
    network = Network(about["network"], about["options"], structures, about["activation"])
    before, after = Preprocessing(**about["preprocessing"]), PredictOptions(**about["inference"])
    sizes_fit = MIN_SIZE <= before.size <= MAX_SIZE and 0 <= after.opening <= OPENING_GRID
    shares_fit = 0 <= before.clip_percent < 50 and 0 <= before.margin <= 1
    is_known = network.activation in ACTIVATIONS and before.steps in STEPS
    if not (is_known and sizes_fit and shares_fit):
        raise ValueError("its activation or preprocessing is out of range")
    shapes = {name: _pieces(pieces) for name, pieces in variables.pop("shapes", {}).items()}
    if not shapes.keys() <= {*structures.names}:
        raise ValueError("it has a shape of no structure")
    if jax.tree.map(np.shape, variables) != network.shapes(before.size):
        raise ValueError("its weights do not fit its network")
    lungs, bones = (parts[about[name]] if name in about else None for name in _HELPERS)
    if "lungs" not in names_with_unions(lungs.structures.names) if lungs else before.needs_lungs:
        raise ValueError("it lacks its lung model")
    if not suppresses_bones(bones) if bones else before.needs_bones:
        raise ValueError("it lacks its bone model")
    facts = about["synthetic"], SplitRule(about["split_seed"], about["split_version"])
    return TrainedNetwork(network, variables, before, after, *facts, shapes, lungs, bones)


def _ensemble(members: tuple[TrainedNetwork, ...], method: str, variables: Variables) -> Ensemble:
    (structures,) = {member.network.structures for member in members}
    wanted = stacking.shapes(method, len(members), len(structures.names))
    if any(map(suppresses_bones, members)) or jax.tree.map(np.shape, variables) != wanted:
        raise ValueError("its weights do not fit its members")
    return Ensemble(members, method, variables)


def _pieces(stored: dict[str, dict[str, np.ndarray]]) -> list[Shape]:
    """Points are stored as pairs of float32."""
    pieces = [Shape(**stored[str(n)]) for n in range(len(stored))]
    pieces = [Shape(p.mean.view(np.complex64), p.modes.view(np.complex64), *p[2:]) for p in pieces]
    if not all(piece.is_sound() for piece in pieces):
        raise ValueError("its shape model is not whole")
    return pieces
