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
        masks: uint8 (K, S, S).
        target: uint8 (1, S, S), if the example has one. It gets the image's noise too.

    Returns:
        The image, the masks and the target, in float32 and with their shapes and scales unchanged.
    """
    grids = jnp.concatenate([params.coordinates, params.offset[None]])
    rows, columns, offset = _upsample(grids, len(image))
    if params.noise is not None:
        std, seed = params.noise
        offset += std * jax.random.normal(jax.random.key(seed), offset.shape)

    def change_intensity(plane: jax.Array) -> jax.Array:
        return jnp.exp(params.gamma * jnp.log(plane)) * params.gain + offset

    image = change_intensity(map_coordinates(image[..., 0], [rows, columns], order=1))
    if target is not None:
        target = 255 * change_intensity(_warp_bytes(target, rows, columns) / 255)
    return image[..., None], _warp_bytes(masks, rows, columns), target


def _warp_bytes(planes: jax.Array, rows: jax.Array, columns: jax.Array) -> jax.Array:
    """Samples uint8 `planes` (K, S, S) bilinearly, as `map_coordinates` does, into float32.

    A pixel's four neighbours are packed into one word, so one gather does the work of four.
    """
    count, side, _ = planes.shape
    padded = jnp.pad(planes, [(0, 0), (2, 3), (2, 3)]).astype(jnp.uint32)
    pairs = padded[..., :-1] | padded[..., 1:] << 8
    words = (pairs[:, :-1] | pairs[:, 1:] << 16).reshape(count, (side + 4) ** 2)
    top, left = jnp.floor(rows), jnp.floor(columns)
    row, column = (jnp.clip(x, -2, side).astype(jnp.int32) + 2 for x in (top, left))
    indices = row * (side + 4) + column
    gathered = jax.vmap(lambda own: own.at[indices].get(mode="promise_in_bounds"))(words)
    gathered = jax.lax.optimization_barrier(gathered)  # Fused, the rest would not be vectorised.
    down, right = rows - top, columns - left
    weights = (1 - down) * (1 - right), (1 - down) * right, down * (1 - right), down * right
    corners = [(gathered >> 8 * index & 255).astype(jnp.int32) for index in range(4)]
    return jnp.asarray(sum(w * corner for w, corner in zip(weights, corners, strict=True)))


def _upsample(grids: jax.Array, size: int) -> jax.Array:
    """Interpolates grids (C, n, n) bilinearly to (C, size, size)."""
    weights = align_corners_weights(grids.shape[-1], size)
    return jnp.einsum("kij,yi,xj->kyx", grids, weights, weights, precision="highest")
