"""Feature maps (N, H, W, C) made larger or smaller, with no gather or scatter."""

import jax
import jax.numpy as jnp
import numpy as np

from jcxr.imaging.geometry import bilinear_weights


def fold(x: jax.Array, side: int) -> jax.Array:
    """(N, H, W, C) to (N, H / side, W / side, side * side * C)."""
    n, h, w, c = x.shape
    squares = x.reshape(n, h // side, side, w // side, side, c).swapaxes(2, 3)
    return squares.reshape(n, h // side, w // side, -1)


def unfold(x: jax.Array, side: int) -> jax.Array:
    """The inverse of `fold`, also known as a pixel shuffle."""
    n, h, w, _ = x.shape
    return x.reshape(n, h, w, side, side, -1).swapaxes(2, 3).reshape(n, h * side, w * side, -1)


def unfold_squares(x: jax.Array) -> jax.Array:
    """Ends a 4x4 transposed convolution of stride 2, whose start is a 2x2 one to 4 C channels."""
    return unfold(x, 2)[:, 1:-1, 1:-1]


def for_doubled(kernel: jax.Array) -> jax.Array:
    """The 2x2 kernel for `unfold_squares` that does to `x` what a 3x3 one does to `double(x)`.

    Along each axis, two of the three taps meet the same pixel, so they can be summed.
    """
    for axis in (1, 0):
        a, b, c = jnp.split(kernel, 3, axis)
        halves = jnp.concatenate([a + b, c], axis), jnp.concatenate([a, b + c], axis)
        kernel = jnp.concatenate(halves, -1)
    return kernel


def to_mosaic(x: jax.Array, apart: int) -> jax.Array:
    """Gathers pixels that lie `apart` into tiles, with a line of zeros after each tile.

    A 3x3 convolution of the mosaic is one of `x` with that dilation.
    """
    if apart == 1:
        return x
    n, h, w, c = x.shape
    x = jnp.pad(x, ((0, 0), (0, -h % apart), (0, -w % apart), (0, 0)))
    tiles = x.reshape(n, -(-h // apart), apart, -1, apart, c).transpose(0, 2, 1, 4, 3, 5)
    tiles = jnp.pad(tiles, [(0, 0), (0, 0), (0, 1), (0, 0), (0, 1), (0, 0)])
    return tiles.reshape(n, apart * tiles.shape[2], -1, c)


def from_mosaic(x: jax.Array, apart: int, shape: tuple[int, ...]) -> jax.Array:
    """The inverse of `to_mosaic`, for images that had the sides of `shape` (N, H, W, ...)."""
    if apart == 1:
        return x
    n, h, w, c = x.shape
    tiles = x.reshape(n, apart, h // apart, apart, -1, c)[:, :, :-1, :, :-1]
    whole = tiles.transpose(0, 2, 1, 4, 3, 5).reshape(n, h - apart, w - apart, c)
    return whole[:, : shape[1], : shape[2]]


def halve(x: jax.Array) -> jax.Array:
    """2x2 average pooling."""
    return sum(jnp.split(fold(x, 2), 4, axis=-1), start=jnp.zeros((), x.dtype)) / 4


@jax.custom_vjp
def double(x: jax.Array) -> jax.Array:
    """Each pixel, 2x2 times."""
    n, h, w, c = x.shape
    return jnp.broadcast_to(x[:, :, None, :, None], (n, h, 2, w, 2, c)).reshape(n, 2 * h, 2 * w, c)


double.defvjp(lambda x: (double(x), None), lambda _, g: (4 * halve(g),))


def enlarge(x: jax.Array, factor: int) -> jax.Array:
    """Bilinear enlargement."""
    if factor == 1:
        return x
    return separably(x, *(bilinear_weights(side, side * factor) for side in x.shape[1:3]))


def separably(x: jax.Array, rows: np.ndarray, columns: np.ndarray) -> jax.Array:
    """Resamples by two matrix products, with weights (new, old) for each axis."""
    (n, h, w, c), rows, columns = x.shape, rows.astype(x.dtype), columns.astype(x.dtype)
    wide = jnp.broadcast_to(columns, (n * h, *columns.shape)) @ x.reshape(n * h, w, c)
    tall = jnp.broadcast_to(rows, (n, *rows.shape)) @ wide.reshape(n, h, -1)
    return tall.reshape(n, len(rows), len(columns), c)
