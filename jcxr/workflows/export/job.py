"""Writes a model as one safetensors or ONNX file."""

import contextlib
import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from jcxr.data.folder import load_datasets
from jcxr.errors import InputError
from jcxr.io.files import write_bytes
from jcxr.methods.shape_model import ShapeModels, learn_shapes
from jcxr.model_files.contents import StoredModel, TrainedNetwork
from jcxr.model_files.locations import Location
from jcxr.model_files.reading import read_model, read_network
from jcxr.model_files.writing import to_bytes
from jcxr.workflows.evaluate.selection import rule_of, select


class ExportedFile(NamedTuple):
    """Holds a written file's `size` in bytes, and the structures that it has `shapes` of."""

    size: int
    shapes: list[str]


def export(model: Location, file: Path, shape_data: Sequence[Path] | None = None) -> ExportedFile:
    """Writes `model` to `file`, in the format of its extension.

    Args:
        shape_data: data sets from which to learn a shape model. An empty list drops the one that
            the model has, and None keeps it.

    Raises:
        InputError: if `file` holds anything else already.
    """
    encode = _encoder(file)
    stored = read_network(model) if shape_data else read_model(model)
    if isinstance(stored, TrainedNetwork) and shape_data is not None:
        shapes = _learn_shapes(model, stored, shape_data) if shape_data else {}
        stored = dataclasses.replace(stored, shapes=shapes)
    content = encode(stored)
    if not file.exists():
        write_bytes(file, content)
    elif not _holds(file, content):
        raise InputError(
            f"{file} exists and holds something else. Remove it, or choose a new name."
        )
    names = list(stored.shapes) if isinstance(stored, TrainedNetwork) else []
    return ExportedFile(len(content), names)


def _encoder(file: Path) -> Callable[[StoredModel], bytes]:
    if file.suffix == ".safetensors":
        return to_bytes
    if file.suffix == ".onnx":
        from jcxr.model_files.onnx.export import to_onnx  # Other files need not wait for ONNX.

        return to_onnx
    raise InputError(f"jcxr cannot write {file}. End the file's name in .safetensors or .onnx.")


def _holds(file: Path, content: bytes) -> bool:
    """Says whether `file` has `content`, or the same model in an older format."""
    if file.read_bytes() == content:
        return True
    with contextlib.suppress(InputError):
        return to_bytes(read_model(file)) == content
    return False


def _learn_shapes(location: Location, model: TrainedNetwork, data: Sequence[Path]) -> ShapeModels:
    rule = rule_of(location, model.split_rule)
    cases = select(load_datasets(data), "train", rule, [], location)
    return learn_shapes(cases, model.structures.names, model.preprocessing)
