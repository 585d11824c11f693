"""Applies a random warp and change of intensity on the training device."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.ndimage import map_coordinates

from jcxr.imaging.interpolation import align_corners_weights


class AugmentParams(NamedTuple):
    """Holds the augmentation that the host has drawn for one example.

    A grid has n by n nodes, evenly spaced from the image's first pixel to its last, and is
    interpolated bilinearly between them. A grey level x becomes `x ** gamma * gain + offset`.

    Attributes:
        coordinates: a grid (2, n, n) of the source row and column that each node shows, in pixels.
        gamma: the exponent of the grey levels.
        gain: their factor.
        offset: a grid (n, n) that is added to them.
        noise: the standard deviation of Gaussian noise and an int32 seed, or None for no noise.
    """

    coordinates: Any
    gamma: Any
    gain: Any
    offset: Any
    noise: tuple[Any, Any] | None


def apply_augmentation(
    params: AugmentParams, image: jax.Array, masks: jax.Array, target: jax.Array | None = None
) -> tuple[jax.Array, jax.Array, jax.Array | None]:
    """Warps one example's arrays together, and changes the intensity of its image and target.

    Whatever the warp takes from beyond the image's edge is black.

    Args:
        image: float32 (S, S, 1).
        masks: (K, S, S).
        target: (1, S, S) from 0 to 255, if the example has one. It gets the image's noise too.

    Returns:
        The image, the masks and the target, in float32 and with their shapes and scales unchanged.
    """
    grids = jnp.concatenate([params.coordinates, params.offset[None]])
    rows, columns, offset = _upsample(grids, len(image))
    if params.noise is not None:
        std, seed = params.noise
        offset += std * jax.random.normal(jax.random.key(seed), offset.shape)

    def warp(plane: jax.Array) -> jax.Array:
        return map_coordinates(plane, [rows, columns], order=1)

    def change_intensity(plane: jax.Array) -> jax.Array:
        return jnp.exp(params.gamma * jnp.log(plane)) * params.gain + offset

    planes = [image[None, ..., 0], masks]
    if target is not None:
        planes.append(target)
    warped = jax.vmap(warp)(jnp.concatenate(planes))
    masks = warped[1 : 1 + len(masks)]
    if target is not None:
        target = 255 * change_intensity(warped[-1:] / 255)
    return change_intensity(warped[0])[..., None], masks, target


def _upsample(grids: jax.Array, size: int) -> jax.Array:
    """Interpolates grids (C, n, n) bilinearly to (C, size, size)."""
    weights = align_corners_weights(grids.shape[-1], size)
    return jnp.einsum("kij,yi,xj->kyx", grids, weights, weights, precision="highest")
