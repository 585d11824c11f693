"""ImageNet weights for the encoders: timm's safetensors files, read without PyTorch."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors.numpy
from flax.traverse_util import flatten_dict, unflatten_dict

from jcxr.errors import InputError
from jcxr.models.network import Variables

IMAGENET, NONE = "imagenet", "none"

_FILE = "model.safetensors"
_TORCH_NAMES = {"kernel": "weight", "scale": "weight", "mean": "running_mean", "var": "running_var"}


class Release(NamedTuple):
    repository: str
    revision: str


RELEASES = {
    "resnet18": Release("timm/resnet18.a1_in1k", "491b427b45c94c7fb0e78b5474cc919aff584bbf"),
    "resnet50": Release("timm/resnet50.a1_in1k", "767268603ca0cb0bfe326fa87277f19c419566ef"),
    "densenet121": Release("timm/densenet121.ra_in1k", "92007b6200e0b4a4fe68cb4e3947022a928aaaae"),
}


def find(encoder: str, source: str) -> Path | None:
    """The file that `encoder` starts from, or None for random weights.

    Args:
        source: `IMAGENET` to download any that it has, `NONE`, or a file or a folder.
    """
    if source == NONE or (source == IMAGENET and encoder not in RELEASES):
        return None
    if encoder not in RELEASES:
        raise InputError(
            f"This network has no encoder that takes the weights in {source}. Set model.encoder to "
            f"one of {', '.join(RELEASES)}, or start from a whole model with --init."
        )
    if source == IMAGENET:
        return _download(encoder)
    path = Path(source).expanduser()
    for file in (path, path / f"{encoder}.safetensors", path / _FILE):
        if file.is_file():
            return file
    raise InputError(f"There are no weights for {encoder} in {source}. {_advice(encoder)}")


def load(file: Path, encoder: str, fresh: Variables) -> Variables:
    """A network's `fresh` variables, with all those of its module `encoder` read from `file`."""
    try:
        tensors = safetensors.numpy.load_file(file)
    except (safetensors.SafetensorError, TypeError) as error:
        raise InputError(f"{file} cannot be read ({error}). {_advice(encoder)}") from None
    variables = flatten_dict(fresh)
    ours = [path for path in variables if path[1] == "encoder"]
    for path in ours:
        name = f"{path[2]}.{_TORCH_NAMES.get(path[3], path[3])}"
        tensor = tensors.pop(name, np.zeros(()))
        tensor = tensor.transpose(2, 3, 1, 0) if tensor.ndim == 4 else tensor
        if tensor.shape != variables[path].shape:
            raise InputError(f"{file} is no {encoder}: {name} does not fit. {_advice(encoder)}")
        variables[path] = np.ascontiguousarray(tensor, np.float32)
    if spare := [name for name, tensor in tensors.items() if tensor.ndim == 4]:
        raise InputError(f"{file} is no {encoder}: it also has {spare[0]}. {_advice(encoder)}")
    return unflatten_dict(variables)


def _download(encoder: str) -> Path:
    from huggingface_hub import hf_hub_download  # Other networks need not wait for it.

    repository, revision = RELEASES[encoder]
    try:
        return Path(hf_hub_download(repository, _FILE, revision=revision))
    except Exception as error:  # Its HTTP library's errors share no base with its own.
        raise InputError(
            f"The ImageNet weights of {encoder} could not be downloaded ({type(error).__name__}). "
            + _advice(encoder)
        ) from None


def _advice(encoder: str) -> str:
    repository, revision = RELEASES[encoder]
    return (
        f"Save https://huggingface.co/{repository}/resolve/{revision}/{_FILE} as "
        f"DIR/{encoder}.safetensors, and add --config.encoder_weights=DIR. "
        f"For a random start, add --config.encoder_weights={NONE}."
    )
