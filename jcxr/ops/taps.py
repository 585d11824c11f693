"""Convolutions and their gradients as work on shifted views of the input, one view for each tap.

These are the parts that XLA is slow at on a CPU. Large images go through in strips of rows, whose
views stay in the cache.
"""

import itertools
import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

_STRIP_ELEMENTS = 2**16
_THIN = 8  # With fewer channels, views are copied faster with the channels outside the pixels.
_DEPTHWISE_ROWS = 8


class Spacing(NamedTuple):
    """In pixels of the input: between outputs, and between a kernel's taps."""

    stride: int = 1
    dilation: int = 1

    def rim(self, size: int) -> int:
        """The zeros around the input. An even kernel's output has one more row and column."""
        return self.dilation * (size // 2)


def patches(x: jax.Array, size: int, spacing: Spacing) -> jax.Array:
    """What each output is made from: (N, H, W, size * size * C)."""
    return jnp.concatenate(_views(_pad(x, size, spacing), size, spacing, 1), axis=-1)


def input_gradient(
    g: jax.Array, kernel: jax.Array, shape: tuple[int, ...], spacing: Spacing
) -> jax.Array:
    """Of a strided convolution of an input of `shape`, without the zeros that XLA would insert.

    Each place within a stride's square is met by some of the taps, and is a convolution with those.
    """
    (stride, dilation), size = spacing, len(kernel)
    sides = [-(-side // stride) for side in shape[1:3]]
    apart, numbers = (dilation // math.gcd(dilation, stride),) * 2, ("NHWC", "HWIO", "NHWC")

    def phase(*place: int) -> jax.Array:
        chosen, rims = kernel.swapaxes(2, 3), []
        for axis, side in enumerate(sides):
            offsets = place[axis] + spacing.rim(size) - dilation * np.arange(size)
            met = np.flatnonzero(offsets % stride == 0)[::-1].tolist()
            if not met:
                return jnp.zeros((len(g), *sides, shape[3]))
            chosen = jnp.concatenate([lax.index_in_dim(chosen, tap, axis) for tap in met], axis)
            first, last = (offsets[[met[0], met[-1]]] // stride).tolist()
            rims.append((-first, last + side - g.shape[axis + 1]))
        return lax.conv_general_dilated(g, chosen, (1, 1), rims, None, apart, numbers)

    # Choosing among the parts interleaves them in one pass, where joining them takes two.
    places, whole = np.arange(stride**2).reshape(stride, 1, stride, 1), jnp.zeros(())
    for place in range(stride**2):
        part = phase(*divmod(place, stride))
        whole = jnp.where(places == place, part[:, :, None, :, None], whole)
    return whole.reshape(len(g), stride * sides[0], -1, shape[3])[:, : shape[1], : shape[2]]


def kernel_gradient(x: jax.Array, g: jax.Array, size: int, spacing: Spacing) -> jax.Array:
    """Of a kernel (size, size, C, D), from its input `x` and its output's gradient `g`."""
    channels, features = x.shape[-1], g.shape[-1]
    if size == 1:
        x = patches(x, 1, spacing)
        if channels <= features and spacing.stride == 1:
            return jnp.tensordot(x, g, [(0, 1, 2)] * 2)[None, None]
        # XLA transposes the first operand, and does so slowly if that is a slice.
        return lax.optimization_barrier(jnp.tensordot(g, x, [(0, 1, 2)] * 2)).T[None, None]

    def add(total: jax.Array, x: jax.Array, g: jax.Array) -> jax.Array:
        if channels < _THIN:
            views = jnp.concatenate(_views(x.transpose(2, 0, 1), size, spacing, 1))
            return total + views.reshape(taps, -1) @ g.reshape(-1, features)
        views = jnp.concatenate(_views(x, size, spacing, 0), axis=-1)
        return total + g @ views.reshape(-1, taps)

    taps = size * size * channels
    rows = max(_STRIP_ELEMENTS // (taps * g.shape[2]), -(-2 * features // g.shape[2]))
    zeros = jnp.zeros((taps, features) if channels < _THIN else (features, taps))
    total = _sum_strips(add, zeros, x, g, size, spacing, rows, turned=channels >= _THIN)
    return (total if channels < _THIN else total.T).reshape(size, size, channels, features)


@partial(jax.custom_vjp, nondiff_argnums=(2,))
def depthwise(x: jax.Array, kernel: jax.Array, spacing: Spacing) -> jax.Array:
    """Each channel on its own, with an odd `kernel` (K, K, 1, C) and a stride of 1."""
    views = _views(_pad(x, len(kernel), spacing), len(kernel), spacing, 1)
    weights = jnp.split(kernel.ravel(), len(views))
    return _total([view * weight for view, weight in zip(views, weights, strict=True)])


def _depthwise_gradients(spacing: Spacing, saved: Any, g: jax.Array) -> tuple[jax.Array, jax.Array]:
    (x, kernel), size = saved, len(saved[1])

    def add(totals: list[jax.Array], x: jax.Array, g: jax.Array) -> list[jax.Array]:
        products = ([a * b for a, b in zip(v, g, strict=True)] for v in _views(x, size, spacing, 0))
        return [_total([total, *rows]) for total, rows in zip(totals, products, strict=True)]

    def by_strips(x: jax.Array, g: jax.Array) -> jax.Array:
        zeros = [jnp.zeros(g.shape[2:])] * size**2
        return jnp.stack(_sum_strips(add, zeros, x, g, size, spacing, _DEPTHWISE_ROWS)).sum(1)

    def whole(x: jax.Array, g: jax.Array) -> jax.Array:
        views = _views(_pad(x, size, spacing), size, spacing, 1)
        return jnp.stack([(view * g).sum((0, 1, 2), jnp.float32) for view in views])

    of_kernel = lax.platform_dependent(x, g, cpu=by_strips, default=whole)
    of_x = depthwise(g, kernel[::-1, ::-1], spacing)
    return of_x, of_kernel.reshape(kernel.shape).astype(kernel.dtype)


depthwise.defvjp(
    lambda x, kernel, spacing: (depthwise(x, kernel, spacing), (x, kernel)), _depthwise_gradients
)


def _total(terms: list[jax.Array]) -> jax.Array:
    return sum(terms[1:], terms[0])


def _pad(x: jax.Array, size: int, spacing: Spacing, below: int = 0) -> jax.Array:
    rim = spacing.rim(size)
    return jnp.pad(x, ((0, 0), (rim, rim + below), (rim, rim), (0, 0)))


def _views(padded: jax.Array, size: int, spacing: Spacing, axis: int) -> list[jax.Array]:
    """What each tap meets, in reading order. Rows lie along `axis`, and columns along the next."""
    reach, views = spacing.dilation * (size - 1), []
    for starts in itertools.product(range(0, reach + 1, spacing.dilation), repeat=2):
        ends = np.add(starts, padded.shape[axis : axis + 2]) - reach
        spans = [(0, side, 1) for side in padded.shape]
        spans[axis : axis + 2] = zip(starts, ends.tolist(), [spacing.stride] * 2, strict=True)
        views.append(lax.slice(padded, *zip(*spans, strict=True)))
    return views


def _sum_strips(
    add: Callable[[Any, jax.Array, jax.Array], Any],
    total: Any,
    x: jax.Array,
    g: jax.Array,
    size: int,
    spacing: Spacing,
    rows: int,
    turned: bool = False,
) -> Any:
    """Calls `add` on each strip of about `rows` of `g`, and on the rows of `x` behind it.

    A strip is (rows, W, D) or, if `turned`, (D, rows * W). XLA turns them fastest all at once.
    """
    batch, height, *rest = g.shape
    count = min(range(-(-height // rows), height + 1)[:4], key=lambda count: -height % count)
    rows, spare = -(-height // count), -height % count
    padded = _pad(x, size, spacing, spare * spacing.stride)
    shape = (1, (rows - 1) * spacing.stride + spacing.dilation * (size - 1) + 1, *padded.shape[2:])

    def body(total: Any, inputs: Any) -> tuple[Any, None]:
        image, top, g = inputs
        return add(total, lax.dynamic_slice(padded, (image, top, 0, 0), shape)[0], g), None

    images, strips = np.divmod(np.arange(batch * count, dtype=np.int32), count)
    cut = jnp.pad(g, ((0, 0), (0, spare), (0, 0), (0, 0))).reshape(-1, rows, *rest)
    cut = cut.reshape(len(cut), -1, rest[1]).swapaxes(1, 2) if turned else cut
    return lax.scan(body, total, (images, strips * rows * spacing.stride, cut))[0]
