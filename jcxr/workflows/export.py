"""Write a model as one file."""

from pathlib import Path

from jcxr.errors import InputError
from jcxr.inference.model_file import read_model, to_bytes
from jcxr.io.files import write_bytes
from jcxr.workflows.outcome import Outcome


def export(model: str | Path, file: Path) -> Outcome:
    if file.suffix == ".onnx":
        from jcxr.inference.onnx.export import to_onnx as encode
    elif file.suffix == ".safetensors":
        encode = to_bytes
    else:
        raise InputError(f"jcxr cannot write {file}. End the file's name in .safetensors or .onnx.")
    content = encode(read_model(model))
    if file.exists() and file.read_bytes() != content:
        raise InputError(
            f"{file} exists and holds something else. Remove it, or choose a new name."
        )
    write_bytes(file, content)
    return Outcome(f"Wrote {file} ({len(content) / 1e6:.1f} MB).")
