"""Rearranges the values of feature maps (N, H, W, C), with no gather or scatter."""

import jax
import jax.numpy as jnp


def space_to_depth(x: jax.Array, block: int) -> jax.Array:
    """Moves each square of `block` x `block` pixels into the channels of one pixel.

    Maps (N, H, W, C) to (N, H / block, W / block, block * block * C), in row-major order.
    """
    n, h, w, c = x.shape
    blocks = x.reshape(n, h // block, block, w // block, block, c).swapaxes(2, 3)
    return blocks.reshape(n, h // block, w // block, -1)


def depth_to_space(x: jax.Array, block: int) -> jax.Array:
    """Inverts `space_to_depth`; this is also known as a pixel shuffle."""
    n, h, w, _ = x.shape
    blocks = x.reshape(n, h, w, block, block, -1).swapaxes(2, 3)
    return blocks.reshape(n, h * block, w * block, -1)


def interleave_phases(x: jax.Array) -> jax.Array:
    """Turns the output of a 2x2 convolution into that of a 4x4 transposed one of stride 2.

    Args:
        x: (N, H + 1, W + 1, 4 C), with C channels for each phase: each position in a 2x2 block.

    Returns:
        (N, 2 H, 2 W, C).
    """
    return depth_to_space(x, 2)[:, 1:-1, 1:-1]


def pad_to_multiple(x: jax.Array, multiple: int) -> jax.Array:
    """Adds zeros below and right of `x` (N, H, W, ...) until `multiple` divides both sides."""
    padding = [(0, 0)] * x.ndim
    padding[1:3] = [(0, -side % multiple) for side in x.shape[1:3]]
    return jnp.pad(x, padding)


def channels_first(logits: jax.Array) -> jax.Array:
    """Converts `logits` (..., H, W, C) to float32 (..., C, H, W).

    CPUs reduce over a few channels fastest when those lie outside the pixels.
    """
    return jnp.moveaxis(logits.astype(jnp.float32), -1, -3)


def to_mosaic(x: jax.Array, dilation: int) -> jax.Array:
    """Regroups `x` so that a dense 3x3 convolution of the result is a dilated one of `x`.

    Pixels that lie `dilation` apart form one tile of the mosaic. A row and a column of zeros follow
    each tile, as its padding.
    """
    if dilation == 1:
        return x
    n, _, _, c = x.shape
    x = pad_to_multiple(x, dilation)
    tiles = x.reshape(n, x.shape[1] // dilation, dilation, -1, dilation, c)
    tiles = tiles.transpose(0, 2, 1, 4, 3, 5)
    tiles = jnp.pad(tiles, [(0, 0), (0, 0), (0, 1), (0, 0), (0, 1), (0, 0)])
    return tiles.reshape(n, dilation * tiles.shape[2], -1, c)


def from_mosaic(x: jax.Array, dilation: int, shape: tuple[int, ...]) -> jax.Array:
    """Inverts `to_mosaic`, for images that had the sides of `shape` (N, H, W, ...)."""
    if dilation == 1:
        return x
    n, h, w, c = x.shape
    tiles = x.reshape(n, dilation, h // dilation, dilation, -1, c)[:, :, :-1, :, :-1]
    padded = tiles.transpose(0, 2, 1, 4, 3, 5).reshape(n, h - dilation, w - dilation, c)
    return padded[:, : shape[1], : shape[2]]
