"""A trained network as a segmenter."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jcxr.inference.model_file import Model
from jcxr.inference.segmenter import Segmenter
from jcxr.io.film import Film
from jcxr.models.layers import Layers

_SHIFTS = ((0, 0), (0.02, -0.03), (-0.037, 0.012), (0.03, 0.044))  # As shares of the side.


def average_shifts(
    function: Callable[[jax.Array], jax.Array], image: jax.Array, shifts: Sequence[Sequence[int]]
) -> jax.Array:
    """The mean of `function`, (N, H, W) to (N, K, H, W), over the views that show each pixel."""

    def shift(x: jax.Array, down: int, right: int) -> jax.Array:
        edges = [(0, 0, 0)] * (x.ndim - 2) + [(down, -down, 0), (right, -right, 0)]
        return lax.pad(x, jnp.zeros((), x.dtype), edges)

    outputs = function(jnp.stack([shift(image, y, x) for y, x in shifts]))
    total = sum(shift(output, -y, -x) for output, (y, x) in zip(outputs, shifts, strict=True))
    return total / jnp.stack([shift(jnp.ones_like(image), -y, -x) for y, x in shifts]).sum(0)


class NeuralSegmenter(Segmenter):
    """Films of every size share one compiled program, which runs in float32."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.structures = model.network.structures.names
        self.remove_specks = model.inference.remove_specks
        self.synthetic = model.synthetic
        self.split_seed = model.split_seed
        module, size = model.network.module(Layers()), model.preprocessing.size

        views = _SHIFTS if model.inference.average_shifts else _SHIFTS[:1]
        shifts = np.rint(size * np.array(views)).astype(int).tolist()

        @jax.jit
        def forward(variables: dict, image: jax.Array) -> jax.Array:
            def probabilities(images: jax.Array) -> jax.Array:
                logits: Any = module.apply(variables, images[..., None])
                return model.network.probabilities(logits)

            return average_shifts(probabilities, image, shifts)

        self._variables = jax.device_put(model.variables)
        self._forward = forward.lower(self._variables, np.zeros((size, size), np.float32)).compile()

    def probabilities(self, film: Film) -> np.ndarray:
        preprocessing = self.model.preprocessing
        small = np.asarray(self._forward(self._variables, preprocessing.image(film.pixels)))
        return np.stack([preprocessing.undo(plane, film.pixels.shape) for plane in small])

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        return self.model.network.decide(probabilities)
