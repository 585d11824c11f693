"""Unpacks and checks a model file. See `writing` for its layout."""

import functools
import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
import safetensors.numpy

from jcxr.data.case import SplitRule
from jcxr.data.film_labels import Head
from jcxr.imaging.preprocessing import MAX_SIZE, MIN_SIZE, STEPS, Preprocessing
from jcxr.imaging.structures import Structures
from jcxr.inference.options import OPENING_GRID, PredictOptions
from jcxr.io import formats
from jcxr.model_files import migrations
from jcxr.model_files.contents import (
    Ensemble,
    StoredModel,
    TrainedNetwork,
    UnsupervisedMethod,
    suppresses_bones,
)
from jcxr.model_files.locations import UNSUPERVISED
from jcxr.model_files.migrations import Description
from jcxr.models.network import Network
from jcxr.models.outputs import ACTIVATIONS, IMAGE, Variables

if TYPE_CHECKING:
    from jcxr.methods.shape_model import ShapeModel


def unpack_file(path: Path) -> StoredModel:
    """Returns the model in a file. A damaged one may raise an error of almost any kind."""
    with safetensors.safe_open(path, "numpy") as file:
        metadata = file.metadata() or {}
        if "jcxr" not in metadata:
            raise ValueError("it has no description")
        description = json.loads(metadata["jcxr"])
        formats.require_known(path, description["format"], formats.MODEL_FILE)
        arrays: Variables = {}
        for name in file.keys():  # noqa: SIM118, since it is no mapping.
            *parents, leaf = name.split("/")
            node = functools.reduce(lambda node, key: node.setdefault(key, {}), parents, arrays)
            node[leaf] = file.get_tensor(name)
    if not all(np.isfinite(array).all() for array in jax.tree.leaves(arrays)):
        raise ValueError("some of its weights are NaN or infinite")

    arrays_of_parts = arrays.pop("parts", {})
    parts: list[StoredModel] = []
    for number, part in enumerate(description.get("parts", ())):
        parts.append(_unpack(part, arrays_of_parts.get(str(number), {}), parts))
    return _unpack(description, arrays, parts)


def _unpack(description: Description, arrays: Variables, parts: Sequence[Any]) -> StoredModel:
    """Builds a model, or one of its parts, from the `parts` that were stored before it."""
    description = migrations.upgrade(description)
    if "rules" in description:
        if description["rules"] not in UNSUPERVISED:
            raise ValueError("it names no method that jcxr has")
        return UnsupervisedMethod(description["rules"])
    if "members" in description:
        members = tuple(parts[number] for number in description["members"])
        ensemble = Ensemble(members, description["method"], arrays)
        _check_ensemble(ensemble)
        return ensemble

    structures = Structures(tuple(description["structures"]), tuple(description["lesions"]))
    shapes = {name: _unpack_shapes(each) for name, each in arrays.pop("shapes", {}).items()}
    model = TrainedNetwork(
        network=Network(
            description["network"],
            description["options"],
            structures,
            description["activation"],
            tuple(map(Head.from_json, description["heads"])),
        ),
        variables=arrays,
        preprocessing=Preprocessing(**description["preprocessing"]),
        options=PredictOptions(**description["inference"]),
        synthetic=description["synthetic"],
        split_rule=SplitRule(description["split_seed"], description["split_version"]),
        shapes=shapes,
        lung_model=parts[description["lung_model"]] if "lung_model" in description else None,
        bone_model=parts[description["bone_model"]] if "bone_model" in description else None,
        interval_scale=description["interval_scale"],
        model_labelled=tuple(description["model_labelled"]),
    )
    _check_structures(model)
    _check_ranges(model)
    _check_parts(model)
    if jax.tree.map(np.shape, arrays) != model.network.shapes(model.preprocessing.size):
        raise ValueError("its weights do not fit its network")
    return model


def _unpack_shapes(stored: dict[str, dict[str, np.ndarray]]) -> list["ShapeModel"]:
    """Builds the shapes of one structure, whose complex points are stored as pairs of float32."""
    from jcxr.methods.shape_model import ShapeModel  # Most models need not wait for SciPy.

    shapes = []
    for number in range(len(stored)):
        arrays = stored[str(number)]
        points = {field: arrays[field].view(np.complex64) for field in ("mean", "modes")}
        shapes.append(ShapeModel(**arrays | points))
    if not all(shape.is_valid() for shape in shapes):
        raise ValueError("its shape model is not whole")
    return shapes


def _check_structures(model: TrainedNetwork) -> None:
    names = set(model.structures.names)
    if not names.issuperset(model.structures.lesions):
        raise ValueError("it has a lesion that is no structure")
    if not names.issuperset(model.model_labelled):
        raise ValueError("it calls model-labelled what is no structure")
    if not names.issuperset(model.shapes):
        raise ValueError("it has a shape of no structure")
    if any(name in ("", "..") or Path(name).name != name for name in names):
        raise ValueError("a structure's name is a path")
    if bool(names) == (model.network.activation == IMAGE):
        raise ValueError("its structures do not suit its activation")


def _check_ranges(model: TrainedNetwork) -> None:
    preprocessing = model.preprocessing
    if not (
        model.network.activation in ACTIVATIONS
        and preprocessing.steps in STEPS
        and MIN_SIZE <= preprocessing.size <= MAX_SIZE
        and 0 <= preprocessing.clip_percent < 50
        and 0 <= preprocessing.margin <= 1
        and 0 <= model.interval_scale < math.inf
        and 0 <= model.options.opening <= OPENING_GRID
    ):
        raise ValueError("its activation or preprocessing is out of range")


def _check_parts(model: TrainedNetwork) -> None:
    lung_model, bone_model = model.lung_model, model.bone_model
    finds_lungs = lung_model is not None and "lungs" in lung_model.structures.supervised
    if (lung_model or model.preprocessing.needs_lungs) and not finds_lungs:
        raise ValueError("it lacks its lung model")
    finds_bones = bone_model is not None and suppresses_bones(bone_model)
    if (bone_model or model.preprocessing.needs_bones) and not finds_bones:
        raise ValueError("it lacks its bone model")


def _check_ensemble(ensemble: Ensemble) -> None:
    from jcxr.methods import stacking  # Most models need not wait for Flax.

    members = ensemble.members
    if len({member.network.structures for member in members}) != 1:
        raise ValueError("its members differ in their structures")
    expected = stacking.shapes(ensemble.method, len(members), len(ensemble.structures.names))
    fits = jax.tree.map(np.shape, ensemble.variables) == expected
    if not fits or any(map(suppresses_bones, members)):
        raise ValueError("its weights do not fit its members")
