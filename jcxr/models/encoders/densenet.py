"""Defines DenseNet (Huang et al., 2017), with its layers named as in timm and torchvision."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from jcxr.models.encoders.base import Encoder, LevelHook, Pyramid
from jcxr.models.encoders.stem import Stem
from jcxr.ops.pooling import overlapping_max_pool
from jcxr.ops.resampling import average_pool

_GROWTH_RATE = 32


class DenseNet(Encoder):
    """Encodes films with dense blocks; a level is a block's output after batch norm and ReLU.

    Attributes:
        blocks: the number of layers in each dense block.
    """

    blocks: tuple[int, ...]

    @nn.compact
    def __call__(self, films: jax.Array, hook: LevelHook) -> Pyramid:
        """Returns the features of each level, by their stride."""
        x = Stem(self.layers, name="features.conv0")(films)
        x = hook(self._norm_relu(x, "norm0"), 1)
        pyramid = {2: x}
        x = overlapping_max_pool(x)
        for block, layer_count in enumerate(self.blocks, 1):
            level = block + 1
            stride, dilation = self.stride_and_dilation(level)
            if block > 1:
                # The paper's transition pools after its 1x1 convolution, but the two commute.
                if stride not in pyramid:
                    x = average_pool(x)
                x = self._conv(x, x.shape[-1] // 2, 1, f"transition{block - 1}.conv")
            for layer in range(1, layer_count + 1):
                x = self._dense_layer(x, dilation, f"denseblock{block}.denselayer{layer}")
            is_last = block == len(self.blocks)
            x = self._norm_relu(x, "norm5" if is_last else f"transition{block}.norm")
            x = hook(x, level)
            pyramid[stride] = x
        return pyramid

    @nn.nowrap
    def _dense_layer(self, x: jax.Array, dilation: int, name: str) -> jax.Array:
        """Appends to `x` the channels that a 1x1 bottleneck and a 3x3 convolution make from it."""
        y = self._norm_relu(x, f"{name}.norm1")
        y = self._conv(y, 4 * _GROWTH_RATE, 1, f"{name}.conv1")
        y = self._norm_relu(y, f"{name}.norm2")
        y = self._conv(y, _GROWTH_RATE, 3, f"{name}.conv2", dilation)
        return jnp.concatenate([x, y], axis=-1)

    @nn.nowrap
    def _conv(
        self, x: jax.Array, features: int, size: int, name: str, dilation: int = 1
    ) -> jax.Array:
        name = f"features.{name}"
        return self.layers.conv(features, size, dilation=dilation, bias=False, name=name)(x)

    @nn.nowrap
    def _norm_relu(self, x: jax.Array, name: str) -> jax.Array:
        return nn.relu(self.layers.norm(name=f"features.{name}")(x))
