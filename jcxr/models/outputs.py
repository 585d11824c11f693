"""Defines what networks give and hold. Code that runs none can import this without JAX."""

from typing import Any, NamedTuple

# Flax's nested dictionaries of arrays: "params", and "batch_stats" if the network has any.
Variables = dict[str, Any]

IMAGE = "image"
ACTIVATIONS = ("sigmoid", "softmax", IMAGE)


class Outputs(NamedTuple):
    """Holds what a network gives for N films, as logits or as probabilities.

    Attributes:
        maps: a value for each pixel and output.
        labels: float32 (N, classes) for each film-level head, by its column.
    """

    maps: Any
    labels: dict[str, Any]
