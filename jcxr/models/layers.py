"""Layers from which networks are built, and the settings that they all share."""

import dataclasses
import math
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from jcxr.models import convolution, taps
from jcxr.models.batch_norm import BatchNorm
from jcxr.models.resampling import double, for_doubled, unfold_squares
from jcxr.models.taps import Spacing

_HE = math.sqrt(2)


@dataclasses.dataclass(frozen=True)
class Layers:
    """Makes a network's layers, so that mode and precision are decided once, outside it.

    Attributes:
        train: use the batch's statistics, and the tuned convolution. Otherwise the network is
            made of XLA's own operations, which compile sooner and can be exported.
        dtype: of the activations.
        axis_name: the mapped axis over which a training batch is spread, if any.
        weights: of each film in a training batch's statistics, with a mean of 1; None if equal.
        seed: of the first weights. None draws none, for a caller that wants only their shapes.
    """

    train: bool = False
    dtype: Any = jnp.float32
    axis_name: str | None = None
    weights: jax.Array | None = None
    seed: int | None = 0

    def conv(
        self,
        features: int | None,
        size: int = 3,
        *,
        stride: int = 1,
        dilation: int = 1,
        gain: float = _HE,
        bias: bool = True,
        doubling: bool = False,
        name: str,
    ) -> nn.Module:
        """A convolution; with no `features`, of each channel on its own.

        At first, the output's deviation is `gain` times the input's. The default is He's.
        With `doubling`, a 3x3 kernel meets its input as if each pixel were there 2x2 times.
        """
        return Conv(
            features, size, Spacing(stride, dilation), gain, bias, doubling, self, name=name
        )

    def norm(self, *, name: str) -> nn.Module:
        return BatchNorm(self.train, self.axis_name, self.weights, name=name)

    def normed(
        self, x: jax.Array, features: int, size: int = 3, *, dilation: int = 1, name: str
    ) -> jax.Array:
        """Applies a convolution and then batch norm."""
        x = self.conv(features, size, dilation=dilation, bias=False, name=name)(x)
        return self.norm(name=f"{name}_norm")(x)


class Conv(nn.Module):
    """Parameters stay float32."""

    features: int | None
    size: int
    spacing: Spacing
    gain: float
    bias: bool
    doubling: bool
    layers: Layers

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        channels = (1, x.shape[-1]) if self.features is None else (x.shape[-1], self.features)
        shape, dtype = (self.size, self.size, *channels), self.layers.dtype
        kernel = self.variable("params", "kernel", self._draw, shape).value
        convolve: Any = convolution.tuned if self.layers.train else convolution.plain
        convolve = taps.depthwise if self.features is None else convolve
        x, kernel = x.astype(dtype), kernel.astype(dtype)
        if not self.doubling:
            y = convolve(x, kernel, self.spacing)
        elif x.size // x.shape[-1] < 4 * shape[-1]:  # Too few pixels to repay summing taps.
            y = convolve(double(x), kernel, self.spacing)
        else:
            y = unfold_squares(convolve(x, for_doubled(kernel), self.spacing))
        if not self.bias:
            return y
        bias = self.variable("params", "bias", np.zeros, shape[-1], np.float32).value
        return y + bias.astype(dtype)

    @nn.nowrap
    def _draw(self, shape: tuple[int, ...]) -> Any:
        """Uniform weights from NumPy, since JAX would take seconds to compile their drawing."""
        if self.layers.seed is None:
            return jnp.zeros(shape)
        rng = np.random.default_rng([self.layers.seed, *"/".join(self.path).encode()])
        limit = self.gain * math.sqrt(3 / math.prod(shape[:-1]))
        return rng.uniform(-limit, limit, shape).astype(np.float32)
