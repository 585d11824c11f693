"""A trained network as a segmenter."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jcxr.imaging.structures import mirror_name
from jcxr.inference.preprocessor import FilmContext, Preprocessor
from jcxr.inference.segmenter import Orientation, Segmenter
from jcxr.model_files.contents import TrainedNetwork
from jcxr.models.layers import Layers
from jcxr.models.network import Variables

_SHIFTS = ((0, 0), (0.02, -0.03), (-0.037, 0.012), (0.03, 0.044))  # As shares of the side.

# From images (N, H, W) to probabilities (N, K, H, W).
Forward = Callable[[jax.Array], jax.Array]


def average_shifts(
    function: Forward, images: jax.Array, shifts: Sequence[Sequence[int]]
) -> jax.Array:
    """The mean of `function` over the shifted views that show each pixel."""

    def shift(x: jax.Array, down: int, right: int) -> jax.Array:
        edges = [(0, 0, 0)] * (x.ndim - 2) + [(down, -down, 0), (right, -right, 0)]
        return lax.pad(x, jnp.zeros((), x.dtype), edges)

    outputs = function(jnp.concatenate([shift(images, y, x) for y, x in shifts]))
    views = jnp.split(outputs, len(shifts))
    total = sum(shift(view, -y, -x) for view, (y, x) in zip(views, shifts, strict=True))
    return total / jnp.stack([shift(jnp.ones(images.shape[1:]), -y, -x) for y, x in shifts]).sum(0)


def average_flips(function: Forward, images: jax.Array, names: Sequence[str]) -> jax.Array:
    """The mean of `function` over `images` and their mirror images, whose sides swap."""
    plain, flipped = jnp.split(function(jnp.concatenate([images, jnp.flip(images, -1)])), 2)
    planes = jnp.split(jnp.flip(flipped, -1), len(names), axis=1)
    return (
        plain + jnp.concatenate([planes[names.index(mirror_name(n))] for n in names], axis=1)
    ) / 2


def forward(model: TrainedNetwork, variables: Variables, images: jax.Array) -> jax.Array:
    """All that lies between preprocessed `images` (N, S, S) and probabilities (N, K, S, S)."""
    module, names = model.network.module(Layers()), model.network.structures.names
    flips = model.inference.average_flips and {*map(mirror_name, names)} == {*names}
    count = len(_SHIFTS) // (1 + flips) if model.inference.average_shifts else 1
    shifts = np.rint(model.preprocessing.size * np.array(_SHIFTS[:count])).astype(int).tolist()

    def once(images: jax.Array) -> jax.Array:
        logits: Any = module.apply(variables, images[..., None])
        return model.network.probabilities(logits)

    def shifted(images: jax.Array) -> jax.Array:
        return average_shifts(once, images, shifts)

    return average_flips(shifted, images, names) if flips else shifted(images)


def compile_forward(model: TrainedNetwork) -> Callable[[np.ndarray], np.ndarray]:
    """`forward` for one image, in float32. Films of every size share this one program."""
    variables, size = jax.device_put(model.variables), model.preprocessing.size
    program = jax.jit(lambda variables, images: forward(model, variables, images))
    compiled = program.lower(variables, np.zeros((1, size, size), np.float32)).compile()
    return lambda image: np.asarray(compiled(variables, image[None]))[0]


class NeuralSegmenter(Segmenter):
    def __init__(self, model: TrainedNetwork, chain: Preprocessor) -> None:
        self.structures, self.chain = model.structures.names, chain
        self.lesions = model.structures.lesions
        self.remove_specks, self.opening = model.inference.remove_specks, model.inference.opening
        self.shapes = model.shapes
        self.synthetic = model.synthetic
        self.split_rule = model.split_rule
        self._network, self._forward = model.network, compile_forward(model)

    def infer(self, scene: FilmContext, pose: Orientation) -> np.ndarray:
        return self._forward(pose.of(self.view(scene).image))

    def margins(self, probabilities: np.ndarray) -> np.ndarray:
        return self._network.margins(probabilities)
