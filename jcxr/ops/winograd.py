"""Computes a 3x3 convolution and both its gradients by Winograd's F(4x4, 3x3), for CPUs.

A 4x4 tile of output costs 36 multiplications for each pair of channels in place of 144
(Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks", 2016):

    y = A^T [(G w G^T) * (B^T x B)] A

Images go through in strips whose transforms stay in the cache. The backward pass transforms the
output's gradient once and takes both gradients from it.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jcxr.runtime import parallel

_BT = np.array(
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
)
_AT = np.array([[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]])
_G = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
# G w G^T as one matrix, with its rows in the order in which `_to_tiles` lays out its 36
# planes: column frequency, then row frequency.
_GG = np.einsum("ai,bj->baij", _G, _G).reshape(36, 9).astype(np.float32)

_STRIP_ELEMENTS = 2**18
_MULTICORE_STRIP_ELEMENTS = 2**20  # Cores that share a device need longer operations to divide.
_MIN_TILES = 64  # Fewer make the products too short to repay reading the kernel.


def convolve(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """Convolves `x` (N, H, W, C) with `kernel` (3, 3, C, D), keeping its sides."""
    transformed_kernel = _transform_kernel(kernel)

    def convolve_strip(_: None, padded: jax.Array) -> tuple[None, jax.Array]:
        products = _to_tiles(_BT, padded) @ transformed_kernel
        return None, _from_tiles(products, width=padded.shape[1] - 2)

    _, y = _scan_strips(convolve_strip, None, x, channels=max(kernel.shape[2:]))
    return y


def gradients(
    x: jax.Array, kernel: jax.Array, grad_output: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Returns the gradients of `convolve` for `x` and `kernel`, given that of its output."""
    transformed_adjoint = _transform_kernel(adjoint(kernel))

    def backward_strip(
        total: jax.Array, padded_grad: jax.Array, x: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        grad_tiles = _to_tiles(_BT, padded_grad)
        total += jnp.einsum("ktd,ktc->kdc", grad_tiles, _to_tiles(_AT.T, x))
        return total, _from_tiles(grad_tiles @ transformed_adjoint, width=x.shape[1])

    zeros = jnp.zeros_like(transformed_adjoint)
    total, grad_x = _scan_strips(
        backward_strip, zeros, grad_output, x, channels=max(kernel.shape[2:])
    )
    grad_adjoint = (_GG.T @ total.reshape(36, -1)).reshape(3, 3, *total.shape[1:])
    return grad_x, adjoint(grad_adjoint)


def adjoint(kernel: jax.Array) -> jax.Array:
    """Returns the transposed convolution's kernel: flipped, with inputs and outputs swapped."""
    return kernel[::-1, ::-1].swapaxes(2, 3)


def _transform_kernel(kernel: jax.Array) -> jax.Array:
    """Returns G w G^T, as (36, C, D)."""
    return (_GG @ kernel.reshape(9, -1)).reshape(36, *kernel.shape[2:])


def _sparse_matmul(matrix: np.ndarray, arrays: Sequence[jax.Array]) -> list[jax.Array]:
    """Returns `matrix @ arrays` term by term, so that zeros cost nothing and XLA fuses the rest."""

    def nonzero_terms(row: np.ndarray) -> list[jax.Array]:
        pairs = zip(row, arrays, strict=True)
        return [x if weight == 1 else float(weight) * x for weight, x in pairs if weight]

    rows = [nonzero_terms(row) for row in matrix]
    return [sum(terms[1:], terms[0]) for terms in rows]


def _to_tiles(matrix: np.ndarray, strip: jax.Array) -> jax.Array:
    """Applies `matrix` (6, k) to both sides of every k x k tile, at a stride of 4.

    Maps `strip` (rows, W, C) to (36, tiles, C).
    """
    side = matrix.shape[1]

    def tile_lines(x: jax.Array, axis: int) -> list[jax.Array]:
        """Returns the first line of every tile along `axis`, then the second, and so on."""
        last_start = x.shape[axis] - side
        return [lax.slice_in_dim(x, i, last_start + i + 1, 4, axis) for i in range(side)]

    rows = jnp.stack(_sparse_matmul(matrix, tile_lines(strip, 0)))
    columns = [line.reshape(6, -1, line.shape[-1]) for line in tile_lines(rows, 2)]
    return jnp.concatenate(_sparse_matmul(matrix, columns))


def _from_tiles(tiles: jax.Array, width: int) -> jax.Array:
    """Applies A^T and A to `tiles` (36, tiles, C), and returns pixels (rows / 4, 4, width, C)."""
    columns = jnp.stack(_sparse_matmul(_AT, jnp.split(tiles, 6)), axis=2)
    rows = list(columns.reshape(6, -1, 1, width, tiles.shape[-1]))
    return jnp.concatenate(_sparse_matmul(_AT, rows), 1)


def _strip_rows(height: int, width: int, channels: int) -> int:
    """Returns the height of a strip whose transforms stay in the cache: a multiple of 4."""
    # Strips set the order in which the kernel's gradient is summed. Counting the devices of all
    # processes keeps that order the same however the processes divide them.
    is_multicore = parallel.cores() > jax.device_count()
    elements = _MULTICORE_STRIP_ELEMENTS if is_multicore else _STRIP_ELEMENTS
    tiles_per_strip = max(elements // (16 * channels), _MIN_TILES)
    tile_rows = math.ceil(height / 4)
    tiles = tile_rows * math.ceil(width / 4)
    strips = min(max(round(tiles / tiles_per_strip), 1), tile_rows)
    return 4 * math.ceil(tile_rows / strips)


def _scan_strips(
    function: Callable[..., tuple[Any, jax.Array]],
    carry: Any,
    x: jax.Array,
    *others: jax.Array,
    channels: int,
) -> tuple[Any, jax.Array]:
    """Scans `function` over strips of rows, and joins the strips that it returns into images.

    Args:
        function: maps the carry, a strip of `x` with one more pixel on every side, and the same
            strip of each of `others` without those pixels, to the next carry and an output strip.
        carry: the initial carry.
        x: (N, H, W, C).
        *others: arrays with the same N, H and W.
        channels: the most that the convolution's input or output has, which sets a strip's height.
    """
    batch_size, height, width, x_channels = x.shape
    rows = _strip_rows(height, width, channels)
    columns = 4 * math.ceil(width / 4)
    strips = math.ceil(height / rows)

    def pad(y: jax.Array, padding: int) -> jax.Array:
        below = strips * rows - height + padding
        right = columns - width + padding
        return jnp.pad(y, ((0, 0), (padding, below), (padding, right), (0, 0)))

    padded = pad(x, 1)

    def step(carry: Any, inputs: Any) -> tuple[Any, jax.Array]:
        image, top, *other_strips = inputs
        shape = (1, rows + 2, columns + 2, x_channels)
        strip = lax.dynamic_slice(padded, (image, top, 0, 0), shape)[0]
        return function(carry, strip, *other_strips)

    images, strip_indices = np.divmod(np.arange(batch_size * strips, dtype=np.int32), strips)
    others_in_strips = [pad(y, 0).reshape(batch_size * strips, rows, columns, -1) for y in others]
    carry, y = lax.scan(step, carry, (images, strip_indices * rows, *others_in_strips))
    return carry, y.reshape(batch_size, strips * rows, columns, -1)[:, :height, :width]
