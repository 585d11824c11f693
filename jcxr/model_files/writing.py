"""Writes a model as one safetensors file, which describes itself and holds no code.

The description is JSON under the metadata key `jcxr`. The models within a model (members, lung
models and bone models) are its numbered parts. Each is stored once, before any that refers to it.
"""

import dataclasses
import json
from collections.abc import Callable

import jax
import numpy as np
import safetensors.numpy
from flax.traverse_util import flatten_dict

from jcxr.io import formats
from jcxr.methods.shape_model import ShapeModels
from jcxr.model_files.contents import Ensemble, StoredModel, UnsupervisedMethod
from jcxr.model_files.migrations import Description
from jcxr.models.outputs import Variables


def to_bytes(model: StoredModel) -> bytes:
    """Returns the content of a model file in the newest format. Equal models give equal bytes."""
    parts: dict[bytes, tuple[Description, Variables]] = {}

    def number_of(part: StoredModel) -> int:
        content = to_bytes(part)
        if content not in parts:
            parts[content] = _pack(part, number_of)
        return list(parts).index(content)

    description, arrays = _pack(model, number_of)
    if parts:
        description["parts"] = [part_description for part_description, _ in parts.values()]
        arrays["parts"] = {str(n): part_arrays for n, (_, part_arrays) in enumerate(parts.values())}
    tensors = flatten_dict(jax.tree.map(np.ascontiguousarray, arrays), sep="/")
    return safetensors.numpy.save(tensors, {"jcxr": json.dumps(description, sort_keys=True)})


def _pack(
    model: StoredModel, number_of: Callable[[StoredModel], int]
) -> tuple[Description, Variables]:
    """Returns the description and the arrays of `model`, which refers to its parts by number."""
    description: Description = {"format": formats.MODEL_FILE}
    if isinstance(model, UnsupervisedMethod):
        return description | {"rules": model.name}, {}
    if isinstance(model, Ensemble):
        members = [number_of(member) for member in model.members]
        return description | {"members": members, "method": model.method}, dict(model.variables)

    description |= {
        "network": model.network.name,
        "options": dict(model.network.options),
        "structures": model.structures.names,
        "lesions": model.structures.lesions,
        "activation": model.network.activation,
        "heads": [dataclasses.asdict(head) for head in model.heads],
        "preprocessing": dataclasses.asdict(model.preprocessing),
        "inference": dataclasses.asdict(model.options),
        "interval_scale": float(model.interval_scale),
        "synthetic": model.synthetic,
        "model_labelled": model.model_labelled,
        "split_seed": model.split_rule.seed,
        "split_version": model.split_rule.version,
    }
    if model.lung_model:
        description["lung_model"] = number_of(model.lung_model)
    if model.bone_model:
        description["bone_model"] = number_of(model.bone_model)
    return description, {**model.variables, "shapes": _pack_shapes(model.shapes)}


def _pack_shapes(shapes: ShapeModels) -> Variables:
    """Returns a shape model's arrays, with each complex point as a pair of float32."""
    packed: Variables = {name: {} for name in shapes}
    for name, components in shapes.items():
        for number, shape in enumerate(components):
            arrays = shape._asdict().items()
            packed[name][str(number)] = {field: array.view(np.float32) for field, array in arrays}
    return packed
