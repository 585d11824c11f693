"""Batch normalisation over all devices, with a backward pass that keeps only its input."""

from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike

from jcxr.ops import collectives

_EPSILON = 1e-5
_MOMENTUM = 0.9


class BatchNorm(nn.Module):
    """Ioffe and Szegedy's layer. Statistics are float32, whatever the input's type.

    Attributes:
        axis_name: the mapped axis over which a training batch is spread, if any.
        weights: of each film in the statistics, with a mean of 1; None if equal.
    """

    train: bool
    axis_name: str | None = None
    weights: jax.Array | None = None

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        def variable(kind: str, name: str, start: float) -> nn.Variable[Any]:
            return self.variable(kind, name, np.full, x.shape[-1], start, np.float32)

        scale, bias = variable("params", "scale", 1).value, variable("params", "bias", 0).value
        mean, var = variable("batch_stats", "mean", 0), variable("batch_stats", "var", 1)
        if not self.train or self.is_initializing():
            return _normalise(x, scale, bias, mean.value, var.value)
        wide = lax.stop_gradient(x).astype(jnp.float32)
        weights = 1.0 if self.weights is None else self.weights[:, None, None, None]
        batch_mean, square = _means(weights * wide, weights * wide * wide, axis_name=self.axis_name)
        batch_var = jnp.maximum(square - batch_mean**2, 0)
        mean.value = _MOMENTUM * mean.value + (1 - _MOMENTUM) * batch_mean
        var.value = _MOMENTUM * var.value + (1 - _MOMENTUM) * batch_var
        return _normalise_by_batch(self.axis_name, weights, x, scale, bias, batch_mean, batch_var)


def _means(*arrays: jax.Array, axis_name: str | None) -> jax.Array:
    means = jnp.stack([x.mean((0, 1, 2)) for x in arrays])
    return collectives.mean(means, axis_name) if axis_name else means


def _normalise(
    x: jax.Array, scale: jax.Array, bias: jax.Array, mean: jax.Array, var: jax.Array
) -> jax.Array:
    gain = scale * lax.rsqrt(var + _EPSILON)
    return (x * gain + (bias - mean * gain)).astype(x.dtype)


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _normalise_by_batch(axis_name: str | None, weights: ArrayLike, *args: jax.Array) -> jax.Array:
    """`_normalise`, differentiated as if the mean and variance were computed from `x` inside it."""
    return _normalise(*args)


def _backward(
    axis_name: str | None, saved: tuple[jax.Array, ...], g: jax.Array
) -> tuple[jax.Array | None, ...]:
    weights, x, scale, _, mean, var = saved
    g = g.astype(jnp.float32)
    inverse = lax.rsqrt(var + _EPSILON)
    of_bias, of_x = _means(g, g * x, axis_name=axis_name)
    of_scale = (of_x - of_bias * mean) * inverse
    gain, slope = scale * inverse, of_scale * inverse
    dx = gain * g - weights * ((gain * slope) * x + gain * (of_bias - slope * mean))
    # Every device holds the same parameter gradients; their mean over devices is the true one.
    count = x.size // x.shape[-1]
    return None, dx.astype(x.dtype), of_scale * count, of_bias * count, None, None


_normalise_by_batch.defvjp(lambda _, *args: (_normalise(*args[1:]), args), _backward)
