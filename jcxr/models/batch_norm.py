"""Batch normalisation over all devices, with a backward pass that keeps only its input."""

from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

_EPSILON = 1e-5
_MOMENTUM = 0.9


class BatchNorm(nn.Module):
    """Ioffe and Szegedy's layer. Statistics are float32, whatever the input's type.

    Attributes:
        axis_name: the mapped axis over which a training batch is spread, if any.
    """

    train: bool
    axis_name: str | None = None

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        shape = x.shape[-1:]
        scale = self.variable("params", "scale", np.ones, shape, np.float32).value
        bias = self.variable("params", "bias", np.zeros, shape, np.float32).value
        mean = self.variable("batch_stats", "mean", np.zeros, shape, np.float32)
        var = self.variable("batch_stats", "var", np.ones, shape, np.float32)
        if not self.train or self.is_initializing():
            return _normalise(x, scale, bias, mean.value, var.value)
        wide = lax.stop_gradient(x).astype(jnp.float32)
        batch_mean, square = _means(wide, wide * wide, axis_name=self.axis_name)
        batch_var = jnp.maximum(square - batch_mean**2, 0)
        mean.value = _MOMENTUM * mean.value + (1 - _MOMENTUM) * batch_mean
        var.value = _MOMENTUM * var.value + (1 - _MOMENTUM) * batch_var
        return _normalise_by_batch(self.axis_name, x, scale, bias, batch_mean, batch_var)


def _means(*arrays: jax.Array, axis_name: str | None) -> jax.Array:
    means = jnp.stack([x.mean((0, 1, 2)) for x in arrays])
    return lax.pmean(means, axis_name) if axis_name else means


def _normalise(
    x: jax.Array, scale: jax.Array, bias: jax.Array, mean: jax.Array, var: jax.Array
) -> jax.Array:
    gain = scale * lax.rsqrt(var + _EPSILON)
    return (x * gain + (bias - mean * gain)).astype(x.dtype)


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _normalise_by_batch(axis_name: str | None, *args: jax.Array) -> jax.Array:
    """`_normalise`, differentiated as if the mean and variance were computed from `x` inside it."""
    return _normalise(*args)


def _backward(
    axis_name: str | None, saved: tuple[jax.Array, ...], g: jax.Array
) -> tuple[jax.Array | None, ...]:
    x, scale, _, mean, var = saved
    g = g.astype(jnp.float32)
    inverse = lax.rsqrt(var + _EPSILON)
    of_bias, of_x = _means(g, g * x, axis_name=axis_name)
    of_scale = (of_x - of_bias * mean) * inverse
    gain, slope = scale * inverse, of_scale * inverse
    dx = gain * g - (gain * slope) * x - gain * (of_bias - slope * mean)
    # Every device holds the same parameter gradients; their mean over devices is the true one.
    count = x.size // x.shape[-1]
    return dx.astype(x.dtype), of_scale * count, of_bias * count, None, None


_normalise_by_batch.defvjp(lambda _, *args: (_normalise(*args), args), _backward)
