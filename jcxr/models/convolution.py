"""The one convolution that every network uses: tuned on CPUs, XLA's own everywhere else."""

import jax
import jax.numpy as jnp
from jax import lax

from jcxr.models import winograd

_WINOGRAD_CHANNELS = 16  # With fewer, the transforms cost more than they save.
# A layer with fewer products for each tap stays in the cache, where XLA's convolution keeps up and
# compiles in a third of the time.
_SMALL = 2**22
_FEW_PIXELS = 512  # With fewer, transforming the kernel costs more than it saves.


def plain(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """XLA's same-size convolution of `x` (N, H, W, C) with an odd `kernel` (K, K, C, D)."""
    return _convolve(x, kernel, len(kernel) // 2)


def tuned(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """Equal to `plain` up to rounding, and to be differentiated in reverse mode only."""
    if x.dtype != jnp.float32:  # Winograd's transforms need float32's precision.
        return plain(x, kernel)
    return _tuned(x, kernel)


def _convolve(x: jax.Array, kernel: jax.Array, rim: int) -> jax.Array:
    numbers = ("NHWC", "HWIO", "NHWC")
    return lax.conv_general_dilated(x, kernel, (1, 1), [(rim, rim)] * 2, dimension_numbers=numbers)


def _is_wide(x: jax.Array, features: int) -> bool:
    return min(x.shape[-1], features) >= _WINOGRAD_CHANNELS


def _is_small(x: jax.Array, features: int) -> bool:
    return x.size * features < _SMALL or x.size // x.shape[-1] <= _FEW_PIXELS


def _suits_winograd(x: jax.Array, kernel: jax.Array) -> bool:
    return len(kernel) == 3 and _is_wide(x, kernel.shape[3]) and not _is_small(x, kernel.shape[3])


def _patches(x: jax.Array, size: int) -> jax.Array:
    """Neighbourhoods, channels first so that copies are long: (N, size**2 * C, H * W)."""
    batch, height, width, _ = x.shape
    x = jnp.pad(x.transpose(0, 3, 1, 2), [(0, 0)] * 2 + [(size // 2, size // 2)] * 2)
    shifts = [x[..., i : i + height, j : j + width] for i in range(size) for j in range(size)]
    return jnp.concatenate(shifts, axis=1).reshape(batch, -1, height * width)


def _kernel_gradient(x: jax.Array, g: jax.Array, size: int) -> jax.Array:
    """The weight gradient. A large one is a matrix product, with patches of the thinner operand."""
    if size == 1:
        return jnp.tensordot(x, g, [(0, 1, 2)] * 2)[None, None]
    if _is_wide(x, g.shape[-1]) and _is_small(x, g.shape[-1]):
        # Laid out by hand, since inside a loop XLA would not, and would run many times slower.
        return _convolve(x.swapaxes(0, 3), g.transpose(1, 2, 0, 3), size // 2).transpose(1, 2, 0, 3)
    if x.shape[-1] > g.shape[-1]:
        return winograd.adjoint(_kernel_gradient(g, x, size))
    products = _patches(x, size) @ g.reshape(len(g), -1, g.shape[-1])
    return products.sum(0).reshape(size, size, x.shape[-1], -1)


def _cpu(x: jax.Array, kernel: jax.Array) -> jax.Array:
    if len(kernel) == 1:
        return x @ kernel[0, 0]
    if _suits_winograd(x, kernel):
        return winograd.convolve(x, kernel)
    return plain(x, kernel)


def _cpu_gradients(x: jax.Array, kernel: jax.Array, g: jax.Array) -> tuple[jax.Array, jax.Array]:
    if _suits_winograd(x, kernel):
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
