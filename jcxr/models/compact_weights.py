"""Starts the compact network from bundled weights, which no mask has shaped."""

from pathlib import Path

import numpy as np
import safetensors.numpy
from flax.traverse_util import flatten_dict, unflatten_dict

from jcxr.models.outputs import Variables

BUNDLED = "bundled"
FILE = Path(__file__).parents[1] / "weights/compact.safetensors"


def load(variables: Variables) -> Variables:
    """Returns `variables` with the bundled layers in them, unless any of those does not fit.

    The head, and any levels below the fourth, stay as they are.
    """
    params = flatten_dict(variables["params"], sep="/")
    tensors = safetensors.numpy.load_file(FILE)
    if any(np.shape(params.get(name)) != tensor.shape for name, tensor in tensors.items()):
        return variables
    params |= {name: tensor.astype(np.float32) for name, tensor in tensors.items()}
    return variables | {"params": unflatten_dict(params, sep="/")}
