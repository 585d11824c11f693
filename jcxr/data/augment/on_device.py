"""Random geometry and intensity: drawn on the host, and carried out on the training device."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.ndimage import map_coordinates


class AugmentParams(NamedTuple):
    """What to do to one film. A grid has nodes evenly spread from its first pixel to its last.

    Attributes:
        sources: a grid (2, n, n) of the row and the column that each node is to show.
        gamma: the exponent of the grey levels.
        gain: their factor, after that.
        shade: a grid (n, n) that is added to them.
        noise: the deviation of Gaussian noise, and a seed for it; None for none.
    """

    sources: Any
    gamma: Any
    gain: Any
    shade: Any
    noise: tuple[Any, Any] | None


def apply(
    changes: AugmentParams, image: jax.Array, masks: jax.Array, pictures: bool = False
) -> tuple[jax.Array, jax.Array]:
    """Warps `image` (S, S, 1) and `masks` (K, S, S) together. Past the film's edge is black.

    Masks that are `pictures`, from 0 to 255, have their grey levels changed too.
    """
    size, nodes = len(image), len(changes.shade)
    places = np.linspace(0, nodes - 1, size)[:, None]
    tents = np.maximum(1 - np.abs(places - np.arange(nodes)), 0).astype(np.float32)
    grids = jnp.concatenate([changes.sources, changes.shade[None]])
    rows, columns, shade = jnp.einsum("kij,yi,xj->kyx", grids, tents, tents, precision="highest")
    planes = jnp.concatenate([image[None, ..., 0], masks])
    planes = jax.vmap(lambda plane: map_coordinates(plane, [rows, columns], order=1))(planes)
    if changes.noise is not None:
        deviation, seed = changes.noise
        shade += deviation * jax.random.normal(jax.random.key(seed), shade.shape)

    def regrade(plane: jax.Array) -> jax.Array:
        return jnp.exp(changes.gamma * jnp.log(plane)) * changes.gain + shade

    targets = 255 * regrade(planes[1:] / 255) if pictures else planes[1:]
    return regrade(planes[0])[..., None], targets
