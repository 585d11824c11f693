"""3x3 convolution and both of its gradients by Winograd's F(4x4, 3x3), for CPUs.

A 4x4 tile of output costs 36 multiplications for each pair of channels in place of 144
(Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks", 2016):

    y = A^T [(G w G^T) * (B^T x B)] A

Images go through in strips whose transforms stay in the cache. The backward pass transforms the
output's gradient once and takes both gradients from it.
"""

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
# Rows in the order in which `_to_tiles` lays out its 36 planes: column frequency, then row.
_GG = np.einsum("ai,bj->baij", _G, _G).reshape(36, 9).astype(np.float32)

_STRIP_ELEMENTS = 2**18
_SHARED_STRIP_ELEMENTS = 2**20  # Cores that share a device need longer operations to share out.
_MIN_TILES = 64  # Fewer make the products too short to repay reading the kernel.


def convolve(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """Same-size convolution of `x` (N, H, W, C) with `kernel` (3, 3, C, D)."""
    planes = _to_planes(kernel)

    def strip(_: None, x: jax.Array) -> tuple[None, jax.Array]:
        return None, _from_tiles(_to_tiles(_BT, x) @ planes, x.shape[1] - 2)

    return _scan_strips(strip, None, x, channels=max(kernel.shape[2:]))[1]


def gradients(x: jax.Array, kernel: jax.Array, g: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Gradients of `convolve` with respect to `x` and `kernel`, given the output's, `g`."""
    planes = _to_planes(adjoint(kernel))

    def strip(total: jax.Array, g: jax.Array, x: jax.Array) -> tuple[jax.Array, jax.Array]:
        tiles = _to_tiles(_BT, g)
        total += jnp.einsum("ktd,ktc->kdc", tiles, _to_tiles(_AT.T, x))
        return total, _from_tiles(tiles @ planes, x.shape[1])

    total, dx = _scan_strips(strip, jnp.zeros_like(planes), g, x, channels=max(kernel.shape[2:]))
    return dx, adjoint((_GG.T @ total.reshape(36, -1)).reshape(3, 3, *total.shape[1:]))


def adjoint(kernel: jax.Array) -> jax.Array:
    """The kernel of the transposed convolution."""
    return kernel[::-1, ::-1].swapaxes(2, 3)


def _to_planes(kernel: jax.Array) -> jax.Array:
    return (_GG @ kernel.reshape(9, -1)).reshape(36, *kernel.shape[2:])


def _mix(matrix: np.ndarray, parts: Sequence[jax.Array]) -> list[jax.Array]:
    """`matrix @ parts`, spelled out so that zeros cost nothing and XLA fuses the rest."""
    rows = [
        [p if c == 1 else float(c) * p for c, p in zip(r, parts, strict=True) if c] for r in matrix
    ]
    return [sum(terms[1:], terms[0]) for terms in rows]


def _to_tiles(matrix: np.ndarray, strip: jax.Array) -> jax.Array:
    """Applies `matrix` (6, k) to both sides of every k x k tile, four apart: (36, tiles, C)."""
    k = matrix.shape[1]

    def phases(x: jax.Array, axis: int) -> list[jax.Array]:
        return [lax.slice_in_dim(x, i, x.shape[axis] - k + i + 1, 4, axis) for i in range(k)]

    rows = jnp.stack(_mix(matrix, phases(strip, 0)))
    return jnp.concatenate(_mix(matrix, [p.reshape(6, -1, p.shape[-1]) for p in phases(rows, 2)]))


def _from_tiles(tiles: jax.Array, width: int) -> jax.Array:
    """(36, tiles, C) back to pixels, as (rows / 4, 4, width, C)."""
    columns = jnp.stack(_mix(_AT, jnp.split(tiles, 6)), axis=2)
    return jnp.concatenate(_mix(_AT, list(columns.reshape(6, -1, 1, width, tiles.shape[-1]))), 1)


def _scan_strips(
    function: Callable[..., tuple[Any, jax.Array]],
    carry: Any,
    x: jax.Array,
    *others: jax.Array,
    channels: int,
) -> tuple[Any, jax.Array]:
    """Scans over strips of `x`, with a rim of one pixel, and of `others`, without."""
    batch, height, width, depth = x.shape
    across, down = -(-width // 4), -(-height // 4)
    # Strips set the order in which the kernel's gradient is summed. Counting the devices of all
    # processes keeps that order the same however the processes divide them.
    shared = parallel.cores() > jax.device_count()
    tiles = max(
        (_SHARED_STRIP_ELEMENTS if shared else _STRIP_ELEMENTS) // (16 * channels), _MIN_TILES
    )
    count = min(max(round(across * down / tiles), 1), down)
    rows = 4 * -(-down // count)
    count = -(-height // rows)

    def pad(y: jax.Array, rim: int) -> jax.Array:
        below, right = count * rows - height + rim, 4 * across - width + rim
        return jnp.pad(y, ((0, 0), (rim, below), (rim, right), (0, 0)))

    padded = pad(x, 1)

    def body(carry: Any, inputs: Any) -> tuple[Any, jax.Array]:
        image, top, *strips = inputs
        size = (1, rows + 2, 4 * across + 2, depth)
        return function(carry, lax.dynamic_slice(padded, (image, top, 0, 0), size)[0], *strips)

    images, strips = np.divmod(np.arange(batch * count, dtype=np.int32), count)
    cut = [pad(y, 0).reshape(batch * count, rows, 4 * across, -1) for y in others]
    carry, y = lax.scan(body, carry, (images, strips * rows, *cut))
    return carry, y.reshape(batch, count * rows, 4 * across, -1)[:, :height, :width]
