"""Implements max pooling and SegNet's max unpooling, with no gather or scatter."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import lax

_CORNERS = ((0, 0), (0, 1), (1, 0), (1, 1))


def max_pool(x: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Returns the maximum of each 2x2 window of `x` (N, H, W, C), and where in the window it is.

    An odd last row or column is dropped. Of equal values the first wins, and takes the gradient.

    Returns:
        The maxima (N, H // 2, W // 2, C), and their int8 indices, 0 to 3 in row-major order.
    """
    top_left, top_right, bottom_left, bottom_right = _corners(lax.stop_gradient(x))
    top_index = (top_right > top_left).astype(jnp.int8)
    bottom_index = (bottom_right > bottom_left).astype(jnp.int8) + 2
    bottom_wins = jnp.maximum(bottom_left, bottom_right) > jnp.maximum(top_left, top_right)
    indices = jnp.where(bottom_wins, bottom_index, top_index)
    return _select(x, indices, x.shape[1:3]), indices


def max_unpool(x: jax.Array, indices: jax.Array, size: tuple[int, ...]) -> jax.Array:
    """Puts each value of `x` where `max_pool` found its maximum, in an image of zeros.

    Args:
        x: (N, H // 2, W // 2, C).
        indices: from `max_pool`, with the shape of `x`.
        size: (H, W), the sides before pooling.
    """
    return _unpool(x, indices, tuple(size))


def overlapping_max_pool(x: jax.Array) -> jax.Array:
    """Applies ResNet's max pooling: 3x3 windows, with a stride of 2 and a padding of 1.

    `x` (N, H, W, C) must have even sides and, since the padding is zero, no negative values.
    """

    def pool_axis(x: jax.Array, axis: int) -> jax.Array:
        pairs = x.reshape(*x.shape[:axis], -1, 2, *x.shape[axis + 1 :])
        even, odd = (half.squeeze(axis + 1) for half in jnp.split(pairs, 2, axis + 1))
        shift = [(1, -1, 0) if other == axis else (0, 0, 0) for other in range(4)]
        previous_odd = lax.pad(odd, jnp.zeros((), x.dtype), shift)
        pair_max = jnp.where(odd > even, odd, even)
        return jnp.where(pair_max > previous_odd, pair_max, previous_odd)

    return pool_axis(pool_axis(x, 1), 2)


def _corners(x: jax.Array) -> list[jax.Array]:
    """Returns the four pixels of every 2x2 window as four images, in row-major order."""
    n, h, w, c = x.shape
    limits = (n, h // 2 * 2, w // 2 * 2, c)
    return [lax.slice(x, (0, row, column, 0), limits, (1, 2, 2, 1)) for row, column in _CORNERS]


# Selecting and unpooling are each other's transposes, so each serves as the other's backward pass.
# That spares the four padded copies which autodiff would make.
@partial(jax.custom_vjp, nondiff_argnums=(2,))
def _select(x: jax.Array, indices: jax.Array, size: tuple[int, ...]) -> jax.Array:
    """Takes from each 2x2 window the pixel at its index. `size` is for the backward pass."""
    top_left, top_right, bottom_left, bottom_right = _corners(x)
    is_top = indices < 2
    top = jnp.where(indices == 0, top_left, top_right)
    bottom = jnp.where(indices == 2, bottom_left, bottom_right)
    return jnp.where(is_top, top, bottom)


@partial(jax.custom_vjp, nondiff_argnums=(2,))
def _unpool(x: jax.Array, indices: jax.Array, size: tuple[int, ...]) -> jax.Array:
    # An odd side is padded first and cropped last. XLA would merge a final padding into the next
    # convolution, whose weight gradient then no longer fits cuDNN's kernel for it.
    odd_edges = ((0, 0), (0, size[0] % 2), (0, size[1] % 2), (0, 0))
    x, indices = jnp.pad(x, odd_edges), jnp.pad(indices, odd_edges)
    n, h, w, c = x.shape
    corner = jnp.arange(4, dtype=indices.dtype).reshape(2, 1, 2, 1)
    windows = jnp.where(indices[:, :, None, :, None] == corner, x[:, :, None, :, None], 0)
    return windows.reshape(n, 2 * h, 2 * w, c)[:, : size[0], : size[1]]


_select.defvjp(
    fwd=lambda x, indices, size: (_select(x, indices, size), indices),
    bwd=lambda size, indices, grad_output: (_unpool(grad_output, indices, size), None),
)
_unpool.defvjp(
    fwd=lambda x, indices, size: (_unpool(x, indices, size), indices),
    bwd=lambda size, indices, grad_output: (_select(grad_output, indices, size), None),
)
