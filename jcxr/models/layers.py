"""Layers from which networks are built, and the settings that they all share."""

import dataclasses
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from jcxr.models import convolution
from jcxr.models.batch_norm import BatchNorm


class Conv(nn.Module):
    """Same-size convolution with a bias and He's initialisation. Parameters stay float32."""

    features: int
    size: int
    dtype: Any
    tuned: bool

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        shape = (self.size, self.size, x.shape[-1], self.features)
        kernel = self.param("kernel", _he_uniform, shape)
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        convolve = convolution.tuned if self.tuned else convolution.plain
        return convolve(x.astype(self.dtype), kernel.astype(self.dtype)) + bias.astype(self.dtype)


def _he_uniform(key: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    """Drawn flat, which compiles several times sooner than in four dimensions."""
    flat = (shape[0] * shape[1] * shape[2], shape[3])
    return nn.initializers.he_uniform()(key, flat).reshape(shape)


@dataclasses.dataclass(frozen=True)
class Layers:
    """Makes a network's layers, so that mode and precision are decided once, outside it.

    Attributes:
        train: use the batch's statistics, and the tuned convolution. Otherwise the network is
            made of XLA's own operations, which compile sooner and can be exported.
        dtype: of the activations.
        axis_name: the mapped axis over which a training batch is spread, if any.
    """

    train: bool = False
    dtype: Any = jnp.float32
    axis_name: str | None = None

    def conv(self, features: int, size: int = 3, *, name: str) -> nn.Module:
        return Conv(features, size, self.dtype, tuned=self.train, name=name)

    def norm(self, *, name: str) -> nn.Module:
        return BatchNorm(self.train, self.axis_name, name=name)
