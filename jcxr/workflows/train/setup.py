"""Everything that decides a training run but its films, checked before any film is read."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
from ml_collections import ConfigDict

from jcxr import config as configs
from jcxr.config import values
from jcxr.config.files import split_spec
from jcxr.data.case import Case, SplitRule
from jcxr.data.folder import declared_kinds
from jcxr.errors import InputError, suggest
from jcxr.imaging.kinds import (
    LESION,
    ORGAN,
    declared_kind,
    lesions_of_version_4,
    read_kinds,
    undrawn,
)
from jcxr.imaging.preprocessing import Preprocessing
from jcxr.imaging.structures import Structures, canonical_name
from jcxr.model_files import serialization
from jcxr.model_files.contents import StoredModel, TrainedNetwork
from jcxr.models import catalogue
from jcxr.models.encoders import imagenet
from jcxr.models.network import Network
from jcxr.training import data_parallel, transfer
from jcxr.workflows.train import auxiliary_models
from jcxr.workflows.train.dataset import choose_structures
from jcxr.workflows.train.recipe import make_network


class Setup(NamedTuple):
    """All that decides a run but its films.

    Attributes:
        outline: its network, but for the structures.
        start: the model, or the file of the encoder's weights, that it starts from, if any.
        settings: what its run folder records.
        init: the `--init` that named that model.
        split_rule: for data with no split of its own.
        lung_model, bone_model: those that it names, or that its preprocessing needs.
    """

    config: ConfigDict
    outline: Network
    structures: Sequence[str]
    devices: Sequence[jax.Device]
    start: TrainedNetwork | Path | None
    settings: dict[str, Any]
    init: str | Path | None
    split_rule: SplitRule
    lung_model: StoredModel | None
    bone_model: TrainedNetwork | None

    @property
    def donor(self) -> TrainedNetwork | None:
        """The model that it fine-tunes."""
        return self.start if isinstance(self.start, TrainedNetwork) else None

    @property
    def learned(self) -> tuple[str, ...]:
        """The structures that the model which it fine-tunes outputs."""
        return self.donor.structures.names if self.donor else ()

    def kinds(self, cases: Sequence[Case]) -> dict[str, str]:
        """Returns the kinds that the config declares, or else the data, or else that model."""
        inherited = {}
        if self.donor:  # A kind that follows from the name was never declared.
            own, guessed = self.donor.structures.lesions, lesions_of_version_4(self.learned)
            inherited = {name: LESION if name in own else ORGAN for name in {*own} ^ {*guessed}}
        kinds = read_kinds(self.config.kinds, "The config's kinds")
        offered = sorted({*self.learned, *(name for case in cases for name in case.masks)})
        for name in undrawn(kinds, offered):
            raise InputError(
                f"The config's kinds has {name}, which has no masks. {suggest(name, offered)}"
            )
        for weaker in (declared_kinds(cases), inherited):
            kinds |= {name: kind for name, kind in weaker.items() if not declared_kind(name, kinds)}
        return kinds

    def outputs(self, cases: Sequence[Case]) -> Structures:
        """Returns what its network outputs, once it is trained on `cases`."""
        return choose_structures(cases, self.structures, self.learned, self.kinds(cases))


def set_up(
    spec: str,
    overrides: Mapping[str, str],
    structures: Sequence[str],
    init: str | Path | None,
    *,
    demo: bool = False,
) -> Setup:
    """Finds what is wrong with a call before any film is read."""
    config = values.resolve(configs.load(*split_spec(spec)), overrides, demo=demo)
    chosen = data_parallel.choose(config.train.batch_size // config.train.accumulate)
    donor = serialization.read_network(init) if init else None
    outline = make_network(config, Structures(("lungs",)))
    lungs, bones = auxiliary_models.read(
        Preprocessing(**config.data), config.lung_model, config.bone_model
    )
    if donor:
        transfer.check_fits(donor, outline, config.data.size)
    start = donor or imagenet.find(outline.encoder, config.encoder_weights)
    settings = _settings(config, structures, donor, demo=demo)
    for name, helper in (("lung model", lungs), ("bone model", bones)):
        settings |= {name: serialization.digest(helper)} if helper else {}
    if code := catalogue.digest(outline.name):
        settings["the network's file"] = code
    structures = structures or config.structures.replace(",", " ").split()
    rule = SplitRule(config.seed)
    return Setup(config, outline, structures, chosen, start, settings, init, rule, lungs, bones)


def _settings(
    config: ConfigDict, structures: Sequence[str], donor: TrainedNetwork | None, *, demo: bool
) -> dict[str, Any]:
    """All that, with the data, decides the weights."""
    return {
        "--data": f"{config.demo.phantoms} phantoms" if demo else "given",
        "--structures": ",".join(Structures.of(map(canonical_name, structures)).names) or "all",
        "--init": serialization.digest(donor) if donor else "none",
        **{k: v for k, v in values.flatten(config).items() if not k.startswith("demo.")},
    }
