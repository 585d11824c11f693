"""Implements the convolution of every network: tuned for training on CPUs, and else XLA's own.

Inputs are (N, H, W, C), kernels are (K, K, C, D), and outputs have D channels, called features.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jcxr.ops import taps, winograd
from jcxr.ops.layout import from_mosaic, interleave_phases, to_mosaic
from jcxr.ops.resampling import upsample_nearest
from jcxr.ops.taps import Spacing

# With respect to the input, and to the kernel.
Gradients = tuple[jax.Array, jax.Array]

_MIN_WINOGRAD_CHANNELS = 24  # With fewer, the transforms cost more than they save.
# A layer with fewer multiplications for each tap stays in the cache, where XLA's convolution keeps
# up and compiles in a third of the time.
_SMALL_LAYER = 2**22
_FEW_PIXELS = 512  # With fewer, transforming the kernel costs more than it saves.
_MANY_FEATURES = 128
MID_GREY = 0.45  # Near the mean of every colour, so that the offsets from it are small.
_DENSE = Spacing()


def convolve(
    x: jax.Array, kernel: jax.Array, spacing: Spacing, *, train: bool, depthwise: bool = False
) -> jax.Array:
    """Convolves `x` with `kernel`, after padding each side by half the dilated kernel.

    Args:
        x: (N, H, W, C).
        kernel: (K, K, C, D), with the dtype of `x`.
        spacing: the stride and the dilation.
        train: whether to use `tuned`, whose backward pass is faster. Otherwise it uses `plain`,
            which compiles sooner and can be exported.
        depthwise: whether to convolve each channel on its own. `kernel` is then (K, K, 1, C) with
            an odd K, and the stride is 1.
    """
    if depthwise:
        return taps.depthwise(x, kernel, spacing)
    return tuned(x, kernel, spacing) if train else plain(x, kernel, spacing)


def convolve_upsampled(
    x: jax.Array, kernel: jax.Array, spacing: Spacing, *, train: bool, depthwise: bool = False
) -> jax.Array:
    """Returns `convolve` of `upsample_nearest(x)`, without the upsampling where that is faster."""
    is_dense_3x3 = len(kernel) == 3 and spacing == _DENSE and not depthwise
    repays_summing_taps = _pixels(x) >= 4 * kernel.shape[3]
    if is_dense_3x3 and repays_summing_taps:
        return interleave_phases(convolve(x, _subpixel_kernel(kernel), spacing, train=train))
    return convolve(upsample_nearest(x), kernel, spacing, train=train, depthwise=depthwise)


def convolve_grey_as_rgb(
    grey: jax.Array,
    kernel: jax.Array,
    spacing: Spacing,
    *,
    mean: np.ndarray,
    std: np.ndarray,
    dtype: Any,
    train: bool,
) -> jax.Array:
    """Returns `convolve` of the RGB image (grey - mean) / std, for a third of the work.

    The three colours' kernels are summed into one. What the colours' means add depends only on
    which taps lie inside the image, so it is computed once for the whole batch.

    Args:
        grey: (N, H, W, 1), from 0 to 1.
        kernel: float32 (K, K, 3, D), with an odd K.
        spacing: the stride and the dilation.
        mean: (3,), of each colour.
        std: (3,), of each colour.
        dtype: that of the convolution and of the result.
        train: as in `convolve`.
    """

    def taps_inside(side: int) -> np.ndarray:
        """Returns (outputs, K), which is 1 where a tap lies inside the image and 0 in padding."""
        offsets = spacing.dilation * np.arange(len(kernel)) - spacing.padding(len(kernel))
        coordinates = np.arange(0, side, spacing.stride)[:, None] + offsets
        return ((coordinates >= 0) & (coordinates < side)).astype(np.float32)

    kernel = kernel / std[:, None]
    centred = (grey - MID_GREY).astype(dtype)
    y = convolve(centred, kernel.sum(2, keepdims=True).astype(dtype), spacing, train=train)

    _, height, width, _ = grey.shape
    tap_biases = (kernel * (MID_GREY - mean[:, None])).sum(2)
    biases = jnp.einsum("yi,xj,ijd->yxd", taps_inside(height), taps_inside(width), tap_biases)
    return y + biases.astype(dtype)


def plain(x: jax.Array, kernel: jax.Array, spacing: Spacing = _DENSE) -> jax.Array:
    """Applies XLA's convolution, with symmetric zero padding as in PyTorch."""
    return _xla_convolve(x, kernel, spacing.padding(len(kernel)), spacing)


def tuned(x: jax.Array, kernel: jax.Array, spacing: Spacing = _DENSE) -> jax.Array:
    """Computes `plain` up to rounding, choosing an algorithm for each shape on a CPU.

    It can be differentiated in reverse mode only.
    """
    if x.dtype != jnp.float32:  # Winograd's transforms need float32's precision.
        return plain(x, kernel, spacing)
    return _tuned(spacing, x, kernel)


def _xla_convolve(
    x: jax.Array, kernel: jax.Array, padding: int, spacing: Spacing = _DENSE
) -> jax.Array:
    return lax.conv_general_dilated(
        x,
        kernel,
        window_strides=(spacing.stride,) * 2,
        padding=[(padding, padding)] * 2,
        rhs_dilation=(spacing.dilation,) * 2,
        dimension_numbers=taps.DIMENSION_NUMBERS,
    )


def _subpixel_kernel(kernel: jax.Array) -> jax.Array:
    """Turns a 3x3 kernel for an upsampled input into (2, 2, C, 4 D) for the input itself.

    Along each axis, two of the three taps meet copies of the same pixel, so they can be summed.
    Which two depends on the output's phase, and `interleave_phases` joins the four phases.
    """
    for axis in (1, 0):
        first, middle, last = jnp.split(kernel, 3, axis)
        odd_phase = jnp.concatenate([first + middle, last], axis)
        even_phase = jnp.concatenate([first, middle + last], axis)
        kernel = jnp.concatenate([odd_phase, even_phase], -1)
    return kernel


def _pixels(x: jax.Array) -> int:
    return x.size // x.shape[-1]


def _is_small(x: jax.Array, features: int) -> bool:
    return x.size * features < _SMALL_LAYER or _pixels(x) <= _FEW_PIXELS


def _suits_winograd(x: jax.Array, kernel: jax.Array, spacing: Spacing) -> bool:
    size, _, channels, features = kernel.shape
    if size != 3 or spacing.stride != 1 or _is_small(x, features):
        return False
    if spacing.dilation == 1:
        return min(channels, features) >= _MIN_WINOGRAD_CHANNELS
    # A dilated convolution needs a mosaic, which costs two more copies.
    has_large_tiles = min(x.shape[1:3]) >= 8 * spacing.dilation
    return has_large_tiles and min(channels, features) >= 4 * _MIN_WINOGRAD_CHANNELS


def _suits_im2col(x: jax.Array, kernel: jax.Array, spacing: Spacing) -> bool:
    """Returns whether the kernel is so large, beside the images, that copying it costs the most."""
    outputs = _pixels(x) // spacing.stride**2
    features = kernel.shape[3]
    return features >= _MANY_FEATURES and outputs <= min(2 * features, _FEW_PIXELS)


def _cpu_forward(x: jax.Array, kernel: jax.Array, spacing: Spacing) -> jax.Array:
    if len(kernel) == 1 and spacing.stride == 1:
        return x @ kernel[0, 0]
    if _suits_winograd(x, kernel, spacing):
        y = winograd.convolve(to_mosaic(x, spacing.dilation), kernel)
        return from_mosaic(y, spacing.dilation, x.shape)
    return plain(x, kernel, spacing)


def _cpu_gradients(
    x: jax.Array, kernel: jax.Array, grad_output: jax.Array, spacing: Spacing
) -> Gradients:
    size = len(kernel)
    if _suits_winograd(x, kernel, spacing):
        grad_mosaic, grad_kernel = winograd.gradients(
            to_mosaic(x, spacing.dilation), kernel, to_mosaic(grad_output, spacing.dilation)
        )
        return from_mosaic(grad_mosaic, spacing.dilation, x.shape), grad_kernel
    if _suits_im2col(x, kernel, spacing):
        return taps.im2col_gradients(x, kernel, grad_output, spacing)
    if spacing.stride > 1 or size % 2 == 0:
        grad_x = taps.input_gradient(grad_output, kernel, x.shape, spacing)
        return grad_x, taps.kernel_gradient(x, grad_output, size, spacing)
    grad_x = _cpu_forward(grad_output, winograd.adjoint(kernel), spacing)
    return grad_x, _same_size_kernel_gradient(x, grad_output, size, spacing)


def _same_size_kernel_gradient(
    x: jax.Array, grad_output: jax.Array, size: int, spacing: Spacing
) -> jax.Array:
    """Returns the kernel's gradient where the output has the input's sides.

    `x` and `grad_output` can then swap roles, so that the one with fewer channels is copied.
    """
    channels, features = x.shape[-1], grad_output.shape[-1]
    is_wide = min(channels, features) >= _MIN_WINOGRAD_CHANNELS
    if size > 1 and spacing == _DENSE and is_wide and _is_small(x, features):
        # Transposed here, since inside a loop XLA would not, and would run many times slower.
        channels_as_batch = x.swapaxes(0, 3)
        grad_as_kernel = grad_output.transpose(1, 2, 0, 3)
        return _xla_convolve(channels_as_batch, grad_as_kernel, size // 2).transpose(1, 2, 0, 3)
    if size > 1 and channels > features:
        return winograd.adjoint(taps.kernel_gradient(grad_output, x, size, spacing))
    return taps.kernel_gradient(x, grad_output, size, spacing)


def _plain_gradients(
    x: jax.Array, kernel: jax.Array, grad_output: jax.Array, spacing: Spacing
) -> Gradients:
    _, backward = jax.vjp(partial(plain, spacing=spacing), x, kernel)
    return backward(grad_output)


def _by_platform(*arrays: jax.Array, spacing: Spacing, cpu: Callable, default: Callable) -> Any:
    return lax.platform_dependent(
        *arrays, cpu=partial(cpu, spacing=spacing), default=partial(default, spacing=spacing)
    )


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _tuned(spacing: Spacing, x: jax.Array, kernel: jax.Array) -> jax.Array:
    return _by_platform(x, kernel, spacing=spacing, cpu=_cpu_forward, default=plain)


def _tuned_forward(spacing: Spacing, x: jax.Array, kernel: jax.Array) -> tuple[jax.Array, Any]:
    return _tuned(spacing, x, kernel), (x, kernel)


def _tuned_backward(spacing: Spacing, inputs: Any, grad_output: jax.Array) -> Gradients:
    x, kernel = inputs
    return _by_platform(
        x, kernel, grad_output, spacing=spacing, cpu=_cpu_gradients, default=_plain_gradients
    )


_tuned.defvjp(_tuned_forward, _tuned_backward)
