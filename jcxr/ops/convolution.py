"""The one convolution that every network uses: tuned on CPUs, XLA's own everywhere else."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jcxr.ops import taps, winograd
from jcxr.ops.resampling import from_mosaic, to_mosaic
from jcxr.ops.taps import Spacing

Gradients = tuple[jax.Array, jax.Array]

_WINOGRAD_CHANNELS = 24  # With fewer, the transforms cost more than they save.
# A layer with fewer products for each tap stays in the cache, where XLA's convolution keeps up and
# compiles in a third of the time.
_SMALL = 2**22
_FEW_PIXELS = 512  # With fewer, transforming the kernel costs more than it saves.
_MANY_FEATURES = 128
_DENSE = Spacing()


def plain(x: jax.Array, kernel: jax.Array, spacing: Spacing = _DENSE) -> jax.Array:
    """XLA's convolution of `x` (N, H, W, C) with `kernel` (K, K, C, D), padded as PyTorch's."""
    return _convolve(x, kernel, spacing.rim(len(kernel)), spacing)


def tuned(x: jax.Array, kernel: jax.Array, spacing: Spacing = _DENSE) -> jax.Array:
    """Equal to `plain` up to rounding, and to be differentiated in reverse mode only."""
    if x.dtype != jnp.float32:  # Winograd's transforms need float32's precision.
        return plain(x, kernel, spacing)
    return _tuned(spacing, x, kernel)


def _convolve(x: jax.Array, kernel: jax.Array, rim: int, spacing: Spacing = _DENSE) -> jax.Array:
    return lax.conv_general_dilated(
        x,
        kernel,
        (spacing.stride,) * 2,
        [(rim, rim)] * 2,
        rhs_dilation=(spacing.dilation,) * 2,
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
    )


def _is_wide(x: jax.Array, features: int) -> bool:
    return min(x.shape[-1], features) >= _WINOGRAD_CHANNELS


def _is_small(x: jax.Array, features: int) -> bool:
    return x.size * features < _SMALL or x.size // x.shape[-1] <= _FEW_PIXELS


def _suits_winograd(x: jax.Array, kernel: jax.Array, spacing: Spacing) -> bool:
    least = _WINOGRAD_CHANNELS * (1 if spacing == _DENSE else 4)  # A mosaic costs two more copies.
    has_tiles = spacing == _DENSE or min(x.shape[1:3]) >= 8 * spacing.dilation
    wide = min(kernel.shape[2:]) >= least and not _is_small(x, kernel.shape[3])
    return len(kernel) == 3 and spacing.stride == 1 and has_tiles and wide


def _suits_one_product(x: jax.Array, kernel: jax.Array, spacing: Spacing) -> bool:
    """Whether the kernel is so large, beside the images, that copying it would cost the most."""
    pixels, features = x.size // x.shape[-1] // spacing.stride**2, kernel.shape[3]
    return features >= _MANY_FEATURES and pixels <= min(2 * features, _FEW_PIXELS)


def _cpu(x: jax.Array, kernel: jax.Array, spacing: Spacing) -> jax.Array:
    if len(kernel) == 1 and spacing.stride == 1:
        return x @ kernel[0, 0]
    if _suits_winograd(x, kernel, spacing):
        y = winograd.convolve(to_mosaic(x, spacing.dilation), kernel)
        return from_mosaic(y, spacing.dilation, x.shape)
    return plain(x, kernel, spacing)


def _cpu_gradients(x: jax.Array, kernel: jax.Array, g: jax.Array, spacing: Spacing) -> Gradients:
    size, apart = len(kernel), spacing.dilation
    if _suits_winograd(x, kernel, spacing):
        of_x, of_kernel = winograd.gradients(to_mosaic(x, apart), kernel, to_mosaic(g, apart))
        return from_mosaic(of_x, apart, x.shape), of_kernel
    if _suits_one_product(x, kernel, spacing):
        patches, backward = jax.vjp(partial(taps.patches, size=size, spacing=spacing), x)
        (of_x,) = backward(jnp.tensordot(g, kernel.reshape(-1, g.shape[-1]), (3, 1)))
        return of_x, jnp.tensordot(patches, g, [(0, 1, 2)] * 2).reshape(kernel.shape)
    if spacing.stride > 1 or size % 2 == 0:
        of_x = taps.input_gradient(g, kernel, x.shape, spacing)
        return of_x, taps.kernel_gradient(x, g, size, spacing)
    return _cpu(g, winograd.adjoint(kernel), spacing), _kernel_gradient(x, g, size, spacing)


def _kernel_gradient(x: jax.Array, g: jax.Array, size: int, spacing: Spacing) -> jax.Array:
    """Of a same-size convolution, in which `x` and `g` may swap places."""
    if size > 1 and spacing == _DENSE and _is_wide(x, g.shape[-1]) and _is_small(x, g.shape[-1]):
        # Laid out by hand, since inside a loop XLA would not, and would run many times slower.
        return _convolve(x.swapaxes(0, 3), g.transpose(1, 2, 0, 3), size // 2).transpose(1, 2, 0, 3)
    if size > 1 and x.shape[-1] > g.shape[-1]:
        return winograd.adjoint(taps.kernel_gradient(g, x, size, spacing))
    return taps.kernel_gradient(x, g, size, spacing)


def _plain_gradients(x: jax.Array, kernel: jax.Array, g: jax.Array, spacing: Spacing) -> Gradients:
    return jax.vjp(partial(plain, spacing=spacing), x, kernel)[1](g)


def _by_platform(cpu: Callable, default: Callable, spacing: Spacing, *arrays: jax.Array) -> Any:
    cpu, default = partial(cpu, spacing=spacing), partial(default, spacing=spacing)
    return lax.platform_dependent(*arrays, cpu=cpu, default=default)


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _tuned(spacing: Spacing, x: jax.Array, kernel: jax.Array) -> jax.Array:
    return _by_platform(_cpu, plain, spacing, x, kernel)


_tuned.defvjp(
    lambda spacing, x, kernel: (_tuned(spacing, x, kernel), (x, kernel)),
    lambda spacing, saved, g: _by_platform(_cpu_gradients, _plain_gradients, spacing, *saved, g),
)
