"""Finds encoders' published weights, and loads timm's ImageNet ones without PyTorch."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors.numpy
from flax.traverse_util import flatten_dict, unflatten_dict

from jcxr.errors import InputError
from jcxr.models.outputs import Variables

IMAGENET = "imagenet"
NONE = "none"
INDEX = "model.safetensors.index.json"  # It lists the files of weights that are in several.

_FILE = "model.safetensors"
_TORCH_NAMES = {"kernel": "weight", "scale": "weight", "mean": "running_mean", "var": "running_var"}


class Release(NamedTuple):
    """Names a Hugging Face repository, and the commit to which its weights are pinned."""

    repository: str
    revision: str


RELEASES = {
    "resnet18": Release("timm/resnet18.a1_in1k", "491b427b45c94c7fb0e78b5474cc919aff584bbf"),
    "resnet50": Release("timm/resnet50.a1_in1k", "767268603ca0cb0bfe326fa87277f19c419566ef"),
    "densenet121": Release("timm/densenet121.ra_in1k", "92007b6200e0b4a4fe68cb4e3947022a928aaaae"),
    "dinov2": Release("facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056"),
}


def find(encoder: str, source: str) -> Path | None:
    """Returns the file of weights that `encoder` starts from, or None for random weights.

    Args:
        encoder: a name in `ENCODERS`, or "" if the network has no choice of encoders.
        source: `IMAGENET` to download the encoder's weights if it has any, `NONE`, or the path of a
            safetensors file or of a folder that holds one.

    Raises:
        InputError: if the weights cannot be found or downloaded, or the encoder takes none.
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
    for file in (path, path / f"{encoder}.safetensors", path / _FILE, path / INDEX):
        if file.is_file():
            return file
    raise InputError(f"There are no weights for {encoder} in {source}. {_advice(encoder)}")


def load(file: Path, encoder: str, variables: Variables) -> Variables:
    """Returns a copy of a network's `variables`, with all of its encoder's read from `file`.

    Raises:
        InputError: if `file` is not timm's safetensors file for the encoder named `encoder`.
    """
    try:
        tensors = safetensors.numpy.load_file(file)
    except (safetensors.SafetensorError, TypeError) as error:
        raise InputError(f"{file} cannot be read ({error}). {_advice(encoder)}") from None
    flat = flatten_dict(variables)
    encoder_paths = [path for path in flat if path[1] == "encoder"]
    for path in encoder_paths:
        layer, variable = path[2:4]
        name = f"{layer}.{_TORCH_NAMES.get(variable, variable)}"
        tensor = tensors.pop(name, None)
        if tensor is not None and tensor.ndim == 4:
            tensor = tensor.transpose(2, 3, 1, 0)  # From PyTorch's OIHW to HWIO.
        if tensor is None or tensor.shape != flat[path].shape:
            raise InputError(f"{file} is no {encoder}: {name} does not fit. {_advice(encoder)}")
        flat[path] = np.ascontiguousarray(tensor, np.float32)
    unused_kernels = [name for name, tensor in tensors.items() if tensor.ndim == 4]
    if unused_kernels:
        raise InputError(
            f"{file} is no {encoder}: it also has {unused_kernels[0]}. {_advice(encoder)}"
        )
    return unflatten_dict(flat)


def _download(encoder: str) -> Path:
    from huggingface_hub import hf_hub_download  # Other networks need not wait for it.

    repository, revision = RELEASES[encoder]
    try:
        return Path(hf_hub_download(repository, _FILE, revision=revision))
    except Exception as error:  # Its HTTP library's errors share no base with its own.
        raise InputError(
            f"The weights of {encoder} could not be downloaded ({type(error).__name__}). "
            + _advice(encoder)
        ) from None


def _advice(encoder: str) -> str:
    """Returns the sentences that tell a user how to supply the weights, or to do without."""
    repository, revision = RELEASES[encoder]
    return (
        f"Save https://huggingface.co/{repository}/resolve/{revision}/{_FILE} as "
        f"DIR/{encoder}.safetensors, and add --config.encoder_weights=DIR. "
        f"For a random start, add --config.encoder_weights={NONE}."
    )
