"""Gathers and checks everything that decides a training run but its films."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
from ml_collections import ConfigDict

from jcxr.config import values
from jcxr.config.files import load_spec
from jcxr.data.case import Case, SplitRule
from jcxr.data.film_checks import with_checks
from jcxr.data.film_labels import Head, choose_heads
from jcxr.data.folder import declared_kinds
from jcxr.errors import InputError, suggest
from jcxr.imaging.kinds import (
    LESION,
    ORGAN,
    declared_kind,
    declared_without_masks,
    lesions_of_version_4,
    read_kinds,
)
from jcxr.imaging.preprocessing import Preprocessing
from jcxr.imaging.structures import Structures, canonical_name, related_names
from jcxr.model_files.contents import StoredModel, TrainedNetwork
from jcxr.model_files.locations import DEFAULT, Location
from jcxr.model_files.reading import file_digest, read_network, read_segmenter
from jcxr.models import catalogue
from jcxr.models.encoders.pretrained import BACKBONE, find_weights, with_backbone
from jcxr.models.network import Network
from jcxr.models.outputs import IMAGE
from jcxr.training import data_parallel, transfer
from jcxr.workflows.train.auxiliary_models import read_bone_model, read_lung_model
from jcxr.workflows.train.dataset import choose_structures, require_targets
from jcxr.workflows.train.recipe import make_network


@dataclasses.dataclass(frozen=True)
class Setup:
    """Holds all that decides a run but its films.

    Attributes:
        architecture: its network, but for the structures, which depend on the films.
        requested: the structures to train, or none for all that the films label.
        init: where the model that it fine-tunes lies, if there is one.
        pretrained: that model.
        encoder_file: the file of its encoder's first weights, if it starts from one.
        lung_model, bone_model: those that it names, or that its preprocessing needs.
        teacher: the model that draws the masks that training films lack, if there is one.
        split_rule: for data with no split of its own.
        settings: what its run folder records.
    """

    config: ConfigDict
    architecture: Network
    requested: Sequence[str]
    devices: Sequence[jax.Device]
    init: Location | None
    pretrained: TrainedNetwork | None
    encoder_file: Path | None
    lung_model: StoredModel | None
    bone_model: TrainedNetwork | None
    teacher: StoredModel | None
    split_rule: SplitRule
    settings: dict[str, Any]

    @property
    def suppresses_bones(self) -> bool:
        """Says whether it learns films without bones, and not masks."""
        return self.architecture.activation == IMAGE

    @property
    def pretrained_structures(self) -> tuple[str, ...]:
        """Returns the structures of the model that it fine-tunes, if any."""
        return self.pretrained.structures.names if self.pretrained else ()

    @property
    def taught_structures(self) -> tuple[str, ...]:
        """Returns the structures that its teacher, if any, is to draw."""
        found = self.teacher.structures.names if self.teacher else ()
        return tuple(name for name in found if name in (self.only_taught or found))

    @property
    def only_taught(self) -> set[str]:
        """Returns the structures that `teacher.structures` names, with the sides of any union."""
        names = _names(self.config.teacher.structures)
        unions = [name for name in names if name.endswith("s")]
        return names.union(*map(related_names, unions))

    @property
    def ancestors(self) -> list[Location]:
        """Lists where the model that it fine-tunes and its teacher lie. It learns what they did."""
        return [location for location in (self.init, self.config.teacher.model) if location]

    def heads(self, cases: Sequence[Case], structures: Structures) -> tuple[Head, ...]:
        """Returns the film-level heads that its network has once it is trained on `cases`.

        It has film checks only if their faults can be simulated, which takes lungs and warps.
        """
        columns = [column.strip() for column in self.config.heads.split(",") if column.strip()]
        heads = choose_heads(columns, cases) if columns else ()
        can_check = "lungs" in structures.supervised
        if self.config.checks and can_check and self.config.augment.name == "random":
            return with_checks(heads, cases)
        return heads

    def model_labelled(self, cases: Sequence[Case], structures: Structures) -> tuple[str, ...]:
        """Returns the structures that it learns from a model's outlines alone.

        The config declares them. Its teacher and the model that it fine-tunes pass theirs on, but
        for those that `cases` have masks of.
        """
        declared = _names(self.config.model_labelled)
        ancestors = filter(None, (self.pretrained, self.teacher))
        inherited = {name for model in ancestors for name in model.model_labelled}
        inherited -= {name for case in cases for name in case.masks}
        return tuple(name for name in structures.names if name in declared | inherited)

    def kinds(self, cases: Sequence[Case]) -> dict[str, str]:
        """Returns the kinds that the config declares, or else the data, or else those models."""
        kinds = read_kinds(self.config.kinds, "The config's kinds")
        known = (*self.pretrained_structures, *self.taught_structures)
        names = sorted({*known, *(name for case in cases for name in case.masks)})
        if unknown := declared_without_masks(kinds, names):
            advice = suggest(unknown[0], names)
            raise InputError(f"The config's kinds has {unknown[0]}, which has no masks. {advice}")
        for weaker in (declared_kinds(cases), _kinds_of(self.pretrained), _kinds_of(self.teacher)):
            kinds |= {name: kind for name, kind in weaker.items() if not declared_kind(name, kinds)}
        return kinds

    def structures(self, cases: Sequence[Case]) -> Structures:
        """Returns what its network outputs once it is trained on `cases`."""
        if self.suppresses_bones:
            require_targets(cases)
            return Structures(())
        kinds = self.kinds(cases)
        structures = choose_structures(
            cases, self.requested, self.pretrained_structures, self.taught_structures, kinds
        )
        known = {related for name in structures.names for related in related_names(name)}
        if unknown := sorted(_names(self.config.teacher.structures) - known):
            advice = suggest(unknown[0], structures.supervised)
            raise InputError(f"teacher.structures has {unknown[0]}, which is not learned. {advice}")
        return structures


def _names(text: str) -> set[str]:
    """Reads names of structures, between commas or spaces."""
    return set(map(canonical_name, text.replace(",", " ").split()))


def _kinds_of(model: StoredModel | None) -> dict[str, str]:
    """Returns a model's kinds, less those that follow from the name, and were undeclared."""
    if not model:
        return {}
    lesions = set(model.structures.lesions)
    declared = lesions ^ set(lesions_of_version_4(model.structures.names))
    return {name: LESION if name in lesions else ORGAN for name in declared}


def set_up(
    config: ConfigDict | str,
    overrides: Mapping[str, str],
    structures: Sequence[str],
    init: Location | None,
    *,
    demo: bool = False,
    resumed: Mapping[str, Any] = {},
) -> Setup:
    """Resolves a config and reads the models that it names, before any film is read.

    Args:
        config: a config, which is copied, or its `NAME[:PRESET]` or `FILE.py[:PRESET]`.
        overrides: values as text, by dotted key.
        structures: to train, in place of the config's.
        init: the model to fine-tune.
        demo: whether it is to train on phantoms. A config that is named then takes its `demo`
            values. One that is given may have been edited, and so stays as it is.
        resumed: the settings of a run that goes on from a checkpoint, if it is one.

    Raises:
        InputError: if any of these is wrong.
    """
    if isinstance(config, str):
        config = values.resolve(load_spec(config), overrides, demo=demo)
    else:
        config = values.resolve(ConfigDict(config.to_dict()), overrides, demo=False)
    devices = data_parallel.choose_devices(config.train.batch_size // config.train.accumulate)
    pretrained = read_network(init) if init else None
    architecture = make_network(config, Structures(("lungs",)))

    preprocessing = Preprocessing(**config.data)
    lung_location = config.lung_model or (DEFAULT if preprocessing.needs_lungs else "")
    bone_location = config.bone_model if preprocessing.needs_bones else None
    lung_model = read_lung_model(lung_location) if lung_location else None
    bone_model = None if bone_location is None else read_bone_model(bone_location)
    teacher = read_segmenter(config.teacher.model) if config.teacher.model else None
    encoder_file = None
    if pretrained:
        architecture = with_backbone(architecture, pretrained.network.options.get(BACKBONE))
        transfer.require_same_architecture(pretrained, architecture, config.data.size)
    elif BACKBONE in resumed:
        architecture = with_backbone(architecture, resumed[BACKBONE])
    else:
        architecture, encoder_file = find_weights(architecture, config.encoder_weights)

    settings = _settings(config, structures, init, demo=demo)
    locations = {
        "lung model": lung_location,
        "bone model": bone_location,
        "teacher": config.teacher.model,
    }
    for key, location in locations.items():
        if location:
            settings[key] = file_digest(location)
    if source_digest := catalogue.digest(architecture.name):
        settings["the network's file"] = source_digest
    if BACKBONE in architecture.options:
        settings[BACKBONE] = architecture.options[BACKBONE]
    return Setup(
        config=config,
        architecture=architecture,
        requested=structures or config.structures.replace(",", " ").split(),
        devices=devices,
        init=init,
        pretrained=pretrained,
        encoder_file=encoder_file,
        lung_model=lung_model,
        bone_model=bone_model,
        teacher=teacher,
        split_rule=SplitRule(config.seed),
        settings=settings,
    )


def _settings(
    config: ConfigDict, structures: Sequence[str], init: Location | None, *, demo: bool
) -> dict[str, Any]:
    """Returns the flags and config values that, with the data, decide the weights."""
    flat = values.flatten(config)
    return {
        "--data": f"{config.demo.phantoms} phantoms" if demo else "given",
        "--structures": ",".join(Structures.of(map(canonical_name, structures)).names) or "all",
        "--init": file_digest(init) if init else "none",
        **{key: value for key, value in flat.items() if not key.startswith("demo.")},
    }
