"""Write a model as one file."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from jcxr.data.folder import load_datasets
from jcxr.errors import InputError
from jcxr.io.files import write_bytes
from jcxr.methods.shape_model import Shapes, learn_shapes
from jcxr.model_files.contents import TrainedNetwork
from jcxr.model_files.serialization import read_model, read_network, to_bytes
from jcxr.workflows.evaluate.selection import rule_of, select
from jcxr.workflows.outcome import Outcome


def export(model: str | Path, file: Path, shape_data: Sequence[Path] | None = None) -> Outcome:
    """With `shape_data`, the shape model is one learned from those folders; from none, none."""
    if file.suffix == ".onnx":
        from jcxr.model_files.onnx.export import to_onnx as encode
    elif file.suffix == ".safetensors":
        encode = to_bytes
    else:
        raise InputError(f"jcxr cannot write {file}. End the file's name in .safetensors or .onnx.")
    source = read_network(model) if shape_data else read_model(model)
    shapes: Shapes = {}
    if isinstance(source, TrainedNetwork):
        if shape_data is not None:
            source = dataclasses.replace(
                source, shapes=_learn(model, source, shape_data) if shape_data else {}
            )
        shapes = source.shapes
    content = encode(source)
    if file.exists() and file.read_bytes() != content:
        raise InputError(
            f"{file} exists and holds something else. Remove it, or choose a new name."
        )
    write_bytes(file, content)
    held = f", with shapes of {', '.join(shapes)}" if shapes else ""
    return Outcome(f"Wrote {file} ({len(content) / 1e6:.1f} MB){held}.")


def _learn(name: str | Path, model: TrainedNetwork, data: Sequence[Path]) -> Shapes:
    cases = select(load_datasets(data), "train", rule_of(name, model.split_rule), [], name)
    return learn_shapes(cases, model.network.structures.names, model.preprocessing)
