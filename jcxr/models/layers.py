"""Layers from which networks are built, and the settings that they all share."""

import dataclasses
import math
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from jcxr.ops import convolution, taps
from jcxr.ops.batch_norm import BatchNorm
from jcxr.ops.resampling import double, for_doubled, unfold_squares
from jcxr.ops.taps import Spacing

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
            self, features, size, Spacing(stride, dilation), gain, bias, doubling, name=name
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

    layers: Layers
    features: int | None
    size: int
    spacing: Spacing
    gain: float = _HE
    bias: bool = False
    doubling: bool = False

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        x = x.astype(self.layers.dtype)
        channels = (1, x.shape[-1]) if self.features is None else (x.shape[-1], self.features)
        kernel = self.kernel(*channels).astype(x.dtype)
        if not self.doubling:
            y = self.convolve(x, kernel)
        elif x.size // x.shape[-1] < 4 * channels[1]:  # Too few pixels to repay summing taps.
            y = self.convolve(double(x), kernel)
        else:
            y = unfold_squares(self.convolve(x, for_doubled(kernel)))
        if not self.bias:
            return y
        bias = self.variable("params", "bias", np.zeros, channels[1], np.float32).value
        return y + bias.astype(x.dtype)

    @nn.nowrap
    def kernel(self, *channels: int) -> Any:
        return self.variable("params", "kernel", self._draw, (self.size,) * 2 + channels).value

    @nn.nowrap
    def convolve(self, x: jax.Array, kernel: jax.Array) -> jax.Array:
        if self.features is None:
            return taps.depthwise(x, kernel, self.spacing)
        convolve = convolution.tuned if self.layers.train else convolution.plain
        return convolve(x, kernel, self.spacing)

    @nn.nowrap
    def _draw(self, shape: tuple[int, ...]) -> Any:
        """Uniform weights from NumPy, since JAX would take seconds to compile their drawing."""
        if self.layers.seed is None:
            return jnp.zeros(shape)
        rng = np.random.default_rng([self.layers.seed, *"/".join(self.path).encode()])
        limit = self.gain * math.sqrt(3 / math.prod(shape[:-1]))
        return rng.uniform(-limit, limit, shape).astype(np.float32)
