"""Computes convolutions and their gradients from shifted views of the input, one for each tap.

A tap is one of a kernel's K x K positions. These are the parts of a convolution that XLA is slow at
on a CPU. Large images go through in strips of rows, whose views stay in the cache.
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

DIMENSION_NUMBERS = ("NHWC", "HWIO", "NHWC")

_OVER_PIXELS = ((0, 1, 2), (0, 1, 2))  # The axes that `tensordot` sums over.
_STRIP_ELEMENTS = 2**16
_FEW_CHANNELS = 8  # With fewer, views are copied faster with the channels outside the pixels.
_DEPTHWISE_STRIP_ROWS = 8


class Spacing(NamedTuple):
    """Holds a convolution's stride and dilation, in pixels of its input."""

    stride: int = 1
    dilation: int = 1

    def padding(self, size: int) -> int:
        """Returns how many zeros go on each side of the input, for a kernel of `size` x `size`.

        At a stride of 1, an odd kernel keeps the sides, and an even one adds a row and a column.
        """
        return self.dilation * (size // 2)


def im2col_gradients(
    x: jax.Array, kernel: jax.Array, grad_output: jax.Array, spacing: Spacing
) -> tuple[jax.Array, jax.Array]:
    """Returns a convolution's gradients for `x` and `kernel`, each by one matrix product."""
    patches, backward = jax.vjp(partial(_im2col, size=len(kernel), spacing=spacing), x)
    matrix = kernel.reshape(-1, grad_output.shape[-1])
    (grad_x,) = backward(jnp.tensordot(grad_output, matrix, (3, 1)))
    return grad_x, jnp.tensordot(patches, grad_output, _OVER_PIXELS).reshape(kernel.shape)


def input_gradient(
    grad_output: jax.Array, kernel: jax.Array, shape: tuple[int, ...], spacing: Spacing
) -> jax.Array:
    """Returns a strided convolution's gradient for its input, of `shape` (N, H, W, C).

    XLA would put zeros between the pixels of `grad_output`, and multiply those too. Here each phase
    of the input (its row and column modulo the stride) is a convolution of `grad_output` with only
    the taps that meet that phase.
    """
    stride, dilation = spacing
    size = len(kernel)
    batch_size, height, width, channels = shape
    phase_sides = [math.ceil(height / stride), math.ceil(width / stride)]

    def phase_gradient(phase: tuple[int, int]) -> jax.Array:
        phase_kernel = kernel.swapaxes(2, 3)
        padding = []
        for axis, side in enumerate(phase_sides):
            offsets = phase[axis] + spacing.padding(size) - dilation * np.arange(size)
            taps = np.flatnonzero(offsets % stride == 0)[::-1].tolist()
            if not taps:
                return jnp.zeros((batch_size, *phase_sides, channels))
            slices = [lax.index_in_dim(phase_kernel, tap, axis) for tap in taps]
            phase_kernel = jnp.concatenate(slices, axis)
            first, last = (offsets[[taps[0], taps[-1]]] // stride).tolist()
            padding.append((-first, last + side - grad_output.shape[axis + 1]))
        return lax.conv_general_dilated(
            grad_output,
            phase_kernel,
            window_strides=(1, 1),
            padding=padding,
            rhs_dilation=(dilation // math.gcd(dilation, stride),) * 2,
            dimension_numbers=DIMENSION_NUMBERS,
        )

    # Selecting among the phases interleaves them in one pass, where concatenating takes two.
    phase_indices = np.arange(stride**2).reshape(stride, 1, stride, 1)
    grad_x = jnp.zeros(())
    for index in range(stride**2):
        grad_phase = phase_gradient(divmod(index, stride))
        grad_x = jnp.where(phase_indices == index, grad_phase[:, :, None, :, None], grad_x)
    return grad_x.reshape(batch_size, stride * phase_sides[0], -1, channels)[:, :height, :width]


def kernel_gradient(x: jax.Array, grad_output: jax.Array, size: int, spacing: Spacing) -> jax.Array:
    """Returns a convolution's gradient for its kernel, (size, size, C, D).

    Args:
        x: the convolution's input, (N, H, W, C).
        grad_output: the gradient of its output, (N, H', W', D).
        size: the kernel's side.
        spacing: the stride and the dilation.
    """
    if size == 1:
        return _pointwise_kernel_gradient(x, grad_output, spacing)
    channels = x.shape[-1]
    _, _, output_width, features = grad_output.shape
    patch_size = size * size * channels
    rows_in_cache = _STRIP_ELEMENTS // (patch_size * output_width)
    rows = max(rows_in_cache, math.ceil(2 * features / output_width))
    sum_strips = partial(_sum_strips, x=x, grad_output=grad_output, size=size, spacing=spacing)

    def add_channels_first(total: jax.Array, x: jax.Array, grad: jax.Array) -> jax.Array:
        patches = jnp.concatenate(_tap_views(x.transpose(2, 0, 1), size, spacing, row_axis=1))
        return total + patches.reshape(patch_size, -1) @ grad.reshape(-1, features)

    def add_channels_last(total: jax.Array, x: jax.Array, grad: jax.Array) -> jax.Array:
        patches = jnp.concatenate(_tap_views(x, size, spacing, row_axis=0), axis=-1)
        return total + grad @ patches.reshape(-1, patch_size)

    if channels < _FEW_CHANNELS:
        total = sum_strips(add_channels_first, jnp.zeros((patch_size, features)), rows=rows)
    else:
        zeros = jnp.zeros((features, patch_size))
        total = sum_strips(add_channels_last, zeros, rows=rows, transpose_grad=True).T
    return total.reshape(size, size, channels, features)


def _pointwise_kernel_gradient(x: jax.Array, grad_output: jax.Array, spacing: Spacing) -> jax.Array:
    x = _im2col(x, 1, spacing)
    if x.shape[-1] <= grad_output.shape[-1] and spacing.stride == 1:
        return jnp.tensordot(x, grad_output, _OVER_PIXELS)[None, None]
    # XLA transposes the first operand, and does so slowly if that is a slice.
    return lax.optimization_barrier(jnp.tensordot(grad_output, x, _OVER_PIXELS)).T[None, None]


@partial(jax.custom_vjp, nondiff_argnums=(2,))
def depthwise(x: jax.Array, kernel: jax.Array, spacing: Spacing) -> jax.Array:
    """Convolves each channel of `x` on its own, with an odd `kernel` (K, K, 1, C) and stride 1."""
    size = len(kernel)
    views = _tap_views(_pad(x, size, spacing), size, spacing, row_axis=1)
    weights = jnp.split(kernel.ravel(), len(views))
    return _add_all([view * weight for view, weight in zip(views, weights, strict=True)])


def _depthwise_forward(x: jax.Array, kernel: jax.Array, spacing: Spacing) -> tuple[jax.Array, Any]:
    return depthwise(x, kernel, spacing), (x, kernel)


def _depthwise_backward(
    spacing: Spacing, inputs: Any, grad_output: jax.Array
) -> tuple[jax.Array, jax.Array]:
    x, kernel = inputs
    size = len(kernel)

    def add_strip(totals: list[jax.Array], x: jax.Array, grad: jax.Array) -> list[jax.Array]:
        sums = []
        for total, view in zip(totals, _tap_views(x, size, spacing, row_axis=0), strict=True):
            products = [row * grad_row for row, grad_row in zip(view, grad, strict=True)]
            sums.append(_add_all([total, *products]))
        return sums

    def by_strips(x: jax.Array, grad_output: jax.Array) -> jax.Array:
        zeros = [jnp.zeros(grad_output.shape[2:])] * size**2
        totals = _sum_strips(add_strip, zeros, x, grad_output, size, spacing, _DEPTHWISE_STRIP_ROWS)
        return jnp.stack(totals).sum(1)

    def all_at_once(x: jax.Array, grad_output: jax.Array) -> jax.Array:
        views = _tap_views(_pad(x, size, spacing), size, spacing, row_axis=1)
        return jnp.stack([(view * grad_output).sum((0, 1, 2), jnp.float32) for view in views])

    grad_kernel = lax.platform_dependent(x, grad_output, cpu=by_strips, default=all_at_once)
    grad_x = depthwise(grad_output, kernel[::-1, ::-1], spacing)
    return grad_x, grad_kernel.reshape(kernel.shape).astype(kernel.dtype)


depthwise.defvjp(_depthwise_forward, _depthwise_backward)


def _add_all(terms: list[jax.Array]) -> jax.Array:
    """Sums `terms` without the zero that `sum` would start from."""
    return sum(terms[1:], terms[0])


def _pad(x: jax.Array, size: int, spacing: Spacing, extra_rows: int = 0) -> jax.Array:
    padding = spacing.padding(size)
    return jnp.pad(x, ((0, 0), (padding, padding + extra_rows), (padding, padding), (0, 0)))


def _im2col(x: jax.Array, size: int, spacing: Spacing) -> jax.Array:
    """Returns the patch that each output pixel is made from: (N, H', W', size * size * C)."""
    return jnp.concatenate(_tap_views(_pad(x, size, spacing), size, spacing, row_axis=1), axis=-1)


def _tap_views(padded: jax.Array, size: int, spacing: Spacing, row_axis: int) -> list[jax.Array]:
    """Returns the pixels that each tap meets, in row-major order. Columns follow `row_axis`."""
    reach = spacing.dilation * (size - 1)
    views = []
    for offsets in itertools.product(range(0, reach + 1, spacing.dilation), repeat=2):
        starts = [0] * padded.ndim
        limits = list(padded.shape)
        strides = [1] * padded.ndim
        for axis, offset in enumerate(offsets, row_axis):
            starts[axis] = offset
            limits[axis] += offset - reach
            strides[axis] = spacing.stride
        views.append(lax.slice(padded, starts, limits, strides))
    return views


def _sum_strips(
    add: Callable[[Any, jax.Array, jax.Array], Any],
    total: Any,
    x: jax.Array,
    grad_output: jax.Array,
    size: int,
    spacing: Spacing,
    rows: int,
    transpose_grad: bool = False,
) -> Any:
    """Accumulates over the strips of rows of a convolution's output.

    Args:
        add: maps the total so far, the padded rows of `x` that a strip is made from, and that strip
            of `grad_output`, to the next total.
        total: the initial total.
        x: the convolution's input, (N, H, W, C).
        grad_output: the gradient of its output, (N, H', W', D).
        size: the kernel's side.
        spacing: the stride and the dilation.
        rows: about how many rows of `grad_output` make a strip.
        transpose_grad: whether `add` gets a strip as (D, rows * W'), and not as (rows, W', D).
            XLA transposes the strips fastest all at once.
    """
    batch_size, height, width, features = grad_output.shape
    candidates = range(math.ceil(height / rows), height + 1)[:4]
    strips = min(candidates, key=lambda count: -height % count)  # The one that pads least.
    rows = math.ceil(height / strips)
    extra_rows = -height % strips
    padded = _pad(x, size, spacing, extra_rows * spacing.stride)
    input_rows = (rows - 1) * spacing.stride + spacing.dilation * (size - 1) + 1

    def step(total: Any, inputs: Any) -> tuple[Any, None]:
        image, top, grad_strip = inputs
        x_strip = lax.dynamic_slice(padded, (image, top, 0, 0), (1, input_rows, *padded.shape[2:]))
        return add(total, x_strip[0], grad_strip), None

    images, strip_indices = np.divmod(np.arange(batch_size * strips, dtype=np.int32), strips)
    tops = strip_indices * rows * spacing.stride
    grad_output = jnp.pad(grad_output, ((0, 0), (0, extra_rows), (0, 0), (0, 0)))
    grad_strips = grad_output.reshape(-1, rows, width, features)
    if transpose_grad:
        grad_strips = grad_strips.reshape(len(grad_strips), -1, features).swapaxes(1, 2)
    total, _ = lax.scan(step, total, (images, tops, grad_strips))
    return total
