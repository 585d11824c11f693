"""Implements batch norm over all devices, with a backward pass that keeps only its input."""

from collections.abc import Callable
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
    """Normalises each channel of (N, H, W, C), then scales and shifts it (Ioffe and Szegedy, 2015).

    Statistics are float32, whatever the input's dtype.

    Attributes:
        train: whether to use the batch's statistics and update the running ones.
        axis_name: the mapped axis over which a training batch is spread, if any.
        weights: (N,), each film's weight in the statistics, with a mean of 1; None if equal.
        full: makes the initial variables: `jnp.full`, or `np.full`, which compiles nothing.
    """

    train: bool
    axis_name: str | None = None
    weights: jax.Array | None = None
    full: Callable[..., Any] = jnp.full

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        """Normalises `x`, and in training updates the running statistics."""

        def per_channel(collection: str, name: str, initial: float) -> nn.Variable[Any]:
            return self.variable(collection, name, self.full, x.shape[-1], initial, np.float32)

        scale = per_channel("params", "scale", 1).value
        bias = per_channel("params", "bias", 0).value
        running_mean = per_channel("batch_stats", "mean", 0)
        running_var = per_channel("batch_stats", "var", 1)
        if not self.train or self.is_initializing():
            return _normalise(x, scale, bias, running_mean.value, running_var.value)

        x32 = lax.stop_gradient(x).astype(jnp.float32)
        weights = 1.0 if self.weights is None else self.weights[:, None, None, None]
        mean, mean_square = _channel_means([weights * x32, weights * x32 * x32], self.axis_name)
        var = jnp.maximum(mean_square - mean**2, 0)
        running_mean.value = _MOMENTUM * running_mean.value + (1 - _MOMENTUM) * mean
        running_var.value = _MOMENTUM * running_var.value + (1 - _MOMENTUM) * var
        return _normalise_by_batch(self.axis_name, weights, x, scale, bias, mean, var)


def _channel_means(arrays: list[jax.Array], axis_name: str | None) -> jax.Array:
    """Returns (arrays, C), the means over all pixels of all devices, in one collective."""
    means = jnp.stack([x.mean((0, 1, 2)) for x in arrays])
    return collectives.pmean(means, axis_name) if axis_name else means


def _normalise(
    x: jax.Array, scale: jax.Array, bias: jax.Array, mean: jax.Array, var: jax.Array
) -> jax.Array:
    gain = scale * lax.rsqrt(var + _EPSILON)
    return (x * gain + (bias - mean * gain)).astype(x.dtype)


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _normalise_by_batch(
    axis_name: str | None,
    weights: ArrayLike,
    x: jax.Array,
    scale: jax.Array,
    bias: jax.Array,
    mean: jax.Array,
    var: jax.Array,
) -> jax.Array:
    """Normalises `x`, and is differentiated as if it computed `mean` and `var` from `x`."""
    return _normalise(x, scale, bias, mean, var)


def _forward(axis_name: str | None, *inputs: jax.Array) -> tuple[jax.Array, tuple[jax.Array, ...]]:
    _, x, scale, bias, mean, var = inputs
    return _normalise(x, scale, bias, mean, var), inputs


def _backward(
    axis_name: str | None, inputs: tuple[jax.Array, ...], grad_output: jax.Array
) -> tuple[jax.Array | None, ...]:
    weights, x, scale, _, mean, var = inputs
    grad_output = grad_output.astype(jnp.float32)
    inverse_std = lax.rsqrt(var + _EPSILON)
    mean_grad, mean_grad_x = _channel_means([grad_output, grad_output * x], axis_name)
    mean_grad_normalised = (mean_grad_x - mean_grad * mean) * inverse_std

    # What reaches x through the batch's statistics is an affine function of x.
    gain = scale * inverse_std
    slope = mean_grad_normalised * inverse_std
    direct = gain * grad_output
    through_statistics = weights * ((gain * slope) * x + gain * (mean_grad - slope * mean))
    grad_x = (direct - through_statistics).astype(x.dtype)

    # Every device holds the same parameter gradients; their mean over devices is the true one.
    pixels = x.size // x.shape[-1]
    grad_scale = mean_grad_normalised * pixels
    grad_bias = mean_grad * pixels
    return None, grad_x, grad_scale, grad_bias, None, None


_normalise_by_batch.defvjp(_forward, _backward)
