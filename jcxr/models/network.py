"""A network and the meaning of its outputs. A file is a network if it sets `NETWORK` to a module.

That Flax module takes `outputs` and `layers`, then its own options. It maps (N, H, W, 1) to logits
(N, H, W, outputs), and gives names that start with `head` to the layers whose channels stand for
the outputs, once or over and over. It may have a method `statistics`, which is given training
batches before the first step, and returns entries for its `batch_stats`.
"""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from jcxr.data.batch import Batch
from jcxr.imaging.structures import Structures
from jcxr.models import catalogue
from jcxr.models.layers import Layers

Variables = dict[str, Any]

IMAGE = "image"
ACTIVATIONS = ("sigmoid", "softmax", IMAGE)


@dataclasses.dataclass(frozen=True)
class Network:
    """All that it takes to build a network and to read its outputs.

    Attributes:
        activation: `sigmoid` lets structures overlap. `softmax` gives each pixel to one of them,
            or to the background, which is one more output and the last. With `IMAGE`, the
            one output is a picture.
    """

    name: str
    options: Mapping[str, Any]
    structures: Structures
    activation: str

    @property
    def outputs(self) -> tuple[str | None, ...]:
        """What each channel of the logits stands for; None is the background."""
        if self.activation == IMAGE:
            return (IMAGE,)
        return (*self.structures.names, *([None] if self.activation == "softmax" else []))

    @property
    def encoder(self) -> str:
        """The name of its encoder, if it has a choice of them."""
        return getattr(self.module(Layers()), "encoder", "")

    def module(self, layers: Layers) -> nn.Module:
        return catalogue.find(self.name)(outputs=len(self.outputs), layers=layers, **self.options)

    def initial_variables(self, seed: int, size: int) -> Variables:
        """`Layers` draws its own in NumPy while it is traced, so only others need a program."""
        drawn: dict[tuple[str, ...], np.ndarray] = {}

        def others() -> dict[tuple[str, ...], jax.Array]:
            flat = flatten_dict(self._initialise(Layers(seed=seed), size))
            drawn.update({path: x for path, x in flat.items() if isinstance(x, np.ndarray)})
            return {path: x for path, x in flat.items() if path not in drawn}

        return unflatten_dict(jax.jit(others)() | drawn)

    def expect(self, share: float, fresh: Variables) -> None:
        """Sets the head's biases, so that each structure starts with about this probability."""
        biases = [0 if name is None else np.log(share / (1 - share)) for name in self.outputs]
        for name, layer in fresh["params"].items():
            if is_head(name) and "bias" in layer:
                layer["bias"] = np.resize(np.array(biases, np.float32), layer["bias"].shape)

    def statistics(self, training_set: Iterable[Batch]) -> Variables:
        """What the network takes from the training films without gradients, if anything."""
        learn = getattr(self.module(Layers()), "statistics", None)
        return learn(training_set) if learn else {}

    def shapes(self, size: int) -> Variables:
        """The shape of every variable, without computing any."""
        return jax.tree.map(np.shape, self.abstract_variables(size))

    def abstract_variables(self, size: int) -> Variables:
        return jax.eval_shape(lambda: self._initialise(Layers(seed=None), size))

    def probabilities(self, logits: jax.Array) -> jax.Array:
        """(..., H, W, outputs) to (..., structures, H, W)."""
        logits = channels_first(logits)
        if self.activation == "softmax":
            return jax.nn.softmax(logits, axis=-3)[..., :-1, :, :]
        return logits if self.activation == IMAGE else jax.nn.sigmoid(logits)

    def margins(self, probabilities: Any) -> Any:
        """Half of how far each of `probabilities` (..., structures, H, W) leads its rival.

        A mask is where its margin is positive. This works in NumPy and in JAX.
        """
        if self.activation != "softmax":
            return probabilities - 0.5
        xp = probabilities.__array_namespace__()
        background = 1 - probabilities.sum(axis=-3, keepdims=True)
        classes = xp.concat([probabilities, background], axis=-3)[..., None, :, :, :]
        own = np.eye(len(self.outputs), dtype=np.float32)[:-1, :, None, None]
        return (probabilities - (classes - 2 * own).max(axis=-3)) / 2

    def _initialise(self, layers: Layers, size: int) -> Variables:
        key = jax.random.key(layers.seed or 0)
        logits, variables = self.module(layers).init_with_output(key, jnp.zeros((1, size, size, 1)))
        if (shape := getattr(logits, "shape", None)) != (1, size, size, len(self.outputs)):
            raise ValueError(f"it gives the shape {shape} for one film, and not (1, H, W, outputs)")
        return dict(variables)


def is_head(layer: str) -> bool:
    return layer.startswith("head")


def channels_first(logits: jax.Array) -> jax.Array:
    """In float32, and with the few channels outside the pixels, where CPUs reduce them fastest."""
    return jnp.moveaxis(logits.astype(jnp.float32), -1, -3)
