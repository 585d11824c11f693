"""Provides the layers that networks are built from, with the settings that they all share."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from jcxr.ops import convolution
from jcxr.ops.batch_norm import BatchNorm
from jcxr.ops.taps import Spacing

_HE_GAIN = math.sqrt(2)


def _ignore(features: jax.Array) -> None:
    """Stands for the heads of a network that has none."""


@dataclasses.dataclass(frozen=True)
class Layers:
    """Makes a network's layers, so that mode and precision are decided once, outside the network.

    By default, initial weights are drawn from the key given to `module.init`, as usual in Flax.
    `Network` sets `seed` or `shapes_only` to start faster.

    Attributes:
        train: whether batch norm uses the batch's statistics, and convolutions are those for
            training. Otherwise the network compiles sooner and can be exported.
        dtype: that of the activations. Parameters stay float32.
        axis_name: the mapped axis over which a training batch is spread, if any.
        weights: (N,), each film's weight in batch norm's statistics, with a mean of 1; None if
            equal.
        seed: if set, NumPy draws each layer's initial weights from this and the layer's path, and
            the key is ignored. JAX would take seconds to compile the drawing.
        shapes_only: whether initial kernels are zeros, for a caller that wants only their shapes.
        offer_to_heads: a network calls this with its deepest features (N, h, w, C), from which any
            film-level heads classify the films.
    """

    train: bool = False
    dtype: Any = jnp.float32
    axis_name: str | None = None
    weights: jax.Array | None = None
    seed: int | None = None
    shapes_only: bool = False
    offer_to_heads: Callable[[jax.Array], None] = _ignore

    @property
    def full(self) -> Callable[..., Any]:
        """Returns the function that makes constant initial variables: `jnp.full` or `np.full`."""
        return jnp.full if self.seed is None and not self.shapes_only else np.full

    def conv(
        self,
        features: int | None,
        size: int = 3,
        *,
        stride: int = 1,
        dilation: int = 1,
        gain: float = _HE_GAIN,
        bias: bool = True,
        doubling: bool = False,
        name: str,
    ) -> nn.Module:
        """Returns a convolution of (N, H, W, C), zero-padded by half its dilated kernel.

        Args:
            features: the number of output channels, or None for a depthwise convolution, which
                needs an odd `size` and a `stride` of 1.
            size: the kernel's side. An even one adds a row and a column to the output.
            stride: the step between outputs, in pixels of the input.
            dilation: the step between the kernel's taps, in pixels of the input.
            gain: the initial std of the output over that of the input. The default is He's, for a
                ReLU, and 0 starts the kernel at zero.
            bias: whether to add a learned bias.
            doubling: whether to double the input's sides first, by repeating each pixel.
            name: the layer's name among the parameters.
        """
        spacing = Spacing(stride, dilation)
        return Conv(self, features, size, spacing, gain, bias, doubling, name=name)

    def norm(self, *, name: str) -> nn.Module:
        """Returns a batch norm whose statistics span all devices."""
        return BatchNorm(self.train, self.axis_name, self.weights, self.full, name=name)

    def normed(
        self, x: jax.Array, features: int, size: int = 3, *, dilation: int = 1, name: str
    ) -> jax.Array:
        """Applies a convolution `name` without a bias to `x`, and then a batch norm `name`_norm."""
        x = self.conv(features, size, dilation=dilation, bias=False, name=name)(x)
        return self.norm(name=f"{name}_norm")(x)


class Conv(nn.Module):
    """Applies a 2D convolution, with the options that `Layers.conv` describes."""

    layers: Layers
    features: int | None
    size: int
    spacing: Spacing
    gain: float = _HE_GAIN
    bias: bool = False
    doubling: bool = False

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        """Convolves `x` (N, H, W, C) in the layers' dtype, and adds any bias."""
        x = x.astype(self.layers.dtype)
        depthwise = self.features is None
        inputs = 1 if depthwise else x.shape[-1]
        outputs = x.shape[-1] if self.features is None else self.features
        kernel = self.kernel(inputs, outputs).astype(x.dtype)
        convolve = convolution.convolve_upsampled if self.doubling else convolution.convolve
        y = convolve(x, kernel, self.spacing, train=self.layers.train, depthwise=depthwise)
        if not self.bias:
            return y
        bias = self.variable("params", "bias", self.layers.full, outputs, 0, np.float32).value
        return y + bias.astype(x.dtype)

    @nn.nowrap
    def kernel(self, inputs: int, outputs: int) -> Any:
        """Declares the kernel, float32 (size, size, inputs, outputs), and returns its value."""
        shape = (self.size, self.size, inputs, outputs)
        # Unlike this, `self.param` would trace the initialiser again at every `apply`.
        return self.variable("params", "kernel", self._initial_kernel, shape).value

    @nn.nowrap
    def _initial_kernel(self, shape: tuple[int, ...]) -> Any:
        """Draws uniform weights with a variance of gain^2 / fan-in."""
        if self.layers.shapes_only:
            return jnp.zeros(shape)
        if self.layers.seed is None:
            initialiser = nn.initializers.variance_scaling(self.gain**2, "fan_in", "uniform")
            return initialiser(self.make_rng("params"), shape, jnp.float32)
        rng = np.random.default_rng([self.layers.seed, *"/".join(self.path).encode()])
        limit = self.gain * math.sqrt(3 / math.prod(shape[:-1]))
        return rng.uniform(-limit, limit, shape).astype(np.float32)
