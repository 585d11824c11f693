"""The one convolution that every network uses: tuned on CPUs, XLA's own everywhere else."""

import jax
import jax.numpy as jnp
from jax import lax

from jcxr.models import winograd

_WINOGRAD_CHANNELS = 16  # With fewer, the transforms cost more than they save.


def plain(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """XLA's same-size convolution of `x` (N, H, W, C) with an odd `kernel` (K, K, C, D)."""
    numbers = ("NHWC", "HWIO", "NHWC")
    return lax.conv_general_dilated(x, kernel, (1, 1), "SAME", dimension_numbers=numbers)


def tuned(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """Equal to `plain` up to rounding, and to be differentiated in reverse mode only."""
    if x.dtype != jnp.float32:  # Winograd's transforms need float32's precision.
        return plain(x, kernel)
    return _tuned(x, kernel)


def _suits_winograd(kernel: jax.Array) -> bool:
    return kernel.shape[:2] == (3, 3) and min(kernel.shape[2:]) >= _WINOGRAD_CHANNELS


def _patches(x: jax.Array, size: int) -> jax.Array:
    """Neighbourhoods, channels first so that copies are long: (N, size**2 * C, H * W)."""
    batch, height, width, _ = x.shape
    x = jnp.pad(x.transpose(0, 3, 1, 2), [(0, 0)] * 2 + [(size // 2, size // 2)] * 2)
    shifts = [x[..., i : i + height, j : j + width] for i in range(size) for j in range(size)]
    return jnp.concatenate(shifts, axis=1).reshape(batch, -1, height * width)


def _kernel_gradient(x: jax.Array, g: jax.Array, size: int) -> jax.Array:
    """The weight gradient as a matrix product, with patches cut from the thinner operand."""
    if size == 1:
        return jnp.tensordot(x, g, [(0, 1, 2)] * 2)[None, None]
    if x.shape[-1] > g.shape[-1]:
        return winograd.adjoint(_kernel_gradient(g, x, size))
    products = _patches(x, size) @ g.reshape(len(g), -1, g.shape[-1])
    return products.sum(0).reshape(size, size, x.shape[-1], -1)


def _cpu(x: jax.Array, kernel: jax.Array) -> jax.Array:
    if len(kernel) == 1:
        return x @ kernel[0, 0]
    if _suits_winograd(kernel):
        return winograd.convolve(x, kernel)
    return plain(x, kernel)


def _cpu_gradients(x: jax.Array, kernel: jax.Array, g: jax.Array) -> tuple[jax.Array, jax.Array]:
    if _suits_winograd(kernel):
        return winograd.gradients(x, kernel, g)
    return _cpu(g, winograd.adjoint(kernel)), _kernel_gradient(x, g, len(kernel))


def _plain_gradients(x: jax.Array, kernel: jax.Array, g: jax.Array) -> tuple[jax.Array, jax.Array]:
    return jax.vjp(plain, x, kernel)[1](g)


@jax.custom_vjp
def _tuned(x: jax.Array, kernel: jax.Array) -> jax.Array:
    return lax.platform_dependent(x, kernel, cpu=_cpu, default=plain)


_tuned.defvjp(
    lambda x, kernel: (_tuned(x, kernel), (x, kernel)),
    lambda saved, g: lax.platform_dependent(
        *saved, g, cpu=_cpu_gradients, default=_plain_gradients
    ),
)
