"""Reads and checks model files. See `writing` for their layout. Reading one runs no code."""

import hashlib
import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
import safetensors.numpy
from flax.traverse_util import unflatten_dict

from jcxr.data.case import SplitRule
from jcxr.data.film_labels import Head
from jcxr.errors import InputError
from jcxr.imaging.preprocessing import MAX_SIZE, MIN_SIZE, STEPS, Preprocessing
from jcxr.imaging.structures import Structures
from jcxr.inference.options import OPENING_GRID, PredictOptions
from jcxr.io import formats
from jcxr.methods import stacking
from jcxr.methods.shape_model import ShapeModel
from jcxr.model_files import migrations
from jcxr.model_files.contents import (
    Ensemble,
    StoredModel,
    TrainedNetwork,
    UnsupervisedMethod,
    suppresses_bones,
)
from jcxr.model_files.locations import UNSUPERVISED, Location, locate
from jcxr.model_files.migrations import Description
from jcxr.models.network import ACTIVATIONS, IMAGE, Network, Variables

# What a damaged file, or a description that is not true, can raise.
_DAMAGE = (
    safetensors.SafetensorError,
    ArithmeticError,
    AttributeError,
    LookupError,
    RecursionError,
    TypeError,
    ValueError,
)


def read_model(model: Location) -> StoredModel:
    """Reads a model file, the model of a run's or an ensemble's folder, or a bundled one.

    Raises:
        InputError: if there is no such model, or its file is damaged or from a newer jcxr.
    """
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
    """Reads a model as `read_model` does, and refuses any that is not one trained network."""
    found = read_model(model)
    if isinstance(found, UnsupervisedMethod):
        raise InputError(f"{model} has no network, and this takes one. Give a trained model.")
    if isinstance(found, Ensemble):
        raise InputError(f"{model} is an ensemble, and this takes one network. Give a member.")
    return found


def read_segmenter(model: Location) -> StoredModel:
    """Reads a model as `read_model` does, and refuses any that makes no masks."""
    found = read_model(model)
    if suppresses_bones(found):
        raise InputError(f"{model} suppresses bones. Give a model that makes masks.")
    return found


def file_digest(model: Location) -> str:
    """Returns 16 hexadecimal digits of the SHA-256 of a model's file, in whatever format it is.

    Runs and studies record it, to notice if a model that they depend on has changed.
    """
    if model in UNSUPERVISED:
        content = migrations.first_file_of_method(str(model))
    else:
        content = locate(model).read_bytes()
    return hashlib.sha256(content).hexdigest()[:16]


def _read(path: Path) -> StoredModel:
    with safetensors.safe_open(path, "numpy") as file:
        metadata = file.metadata() or {}
        if "jcxr" not in metadata:
            raise ValueError("it has no description")
        description = json.loads(metadata["jcxr"])
        formats.require_known(path, description["format"], formats.MODEL_FILE)
        names = file.keys()
        arrays = unflatten_dict({name: file.get_tensor(name) for name in names}, sep="/")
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


def _unpack_shapes(stored: dict[str, dict[str, np.ndarray]]) -> list[ShapeModel]:
    """Builds the shapes of one structure, whose complex points are stored as pairs of float32."""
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
    members = ensemble.members
    if len({member.network.structures for member in members}) != 1:
        raise ValueError("its members differ in their structures")
    expected = stacking.shapes(ensemble.method, len(members), len(ensemble.structures.names))
    fits = jax.tree.map(np.shape, ensemble.variables) == expected
    if not fits or any(map(suppresses_bones, members)):
        raise ValueError("its weights do not fit its members")
