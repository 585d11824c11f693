"""Defines ResNet (He et al., 2016), with its layers named as in timm and torchvision."""

from functools import partial
from typing import Any

import flax.linen as nn
import jax

from jcxr.models.encoders.base import Encoder, LevelHook, Pyramid
from jcxr.models.encoders.stem import Stem
from jcxr.ops.pooling import overlapping_max_pool


class ResNet(Encoder):
    """Encodes films with a stem and stages of residual blocks, each of which gives one level.

    Attributes:
        blocks: the number of blocks in each stage.
        bottleneck: whether a block's convolutions are 1x1, 3x3 and 1x1, in place of two 3x3.
    """

    blocks: tuple[int, ...]
    bottleneck: bool

    @nn.compact
    def __call__(self, films: jax.Array, hook: LevelHook) -> Pyramid:
        """Returns the features of each level, by their stride."""
        x = Stem(self.layers, name="conv1")(films)
        x = hook(nn.relu(self.layers.norm(name="bn1")(x)), 1)
        pyramid = {2: x}
        x = overlapping_max_pool(x)
        for stage, block_count in enumerate(self.blocks):
            level = stage + 2
            stride, dilation = self.stride_and_dilation(level)
            downsamples = stage > 0 and stride not in pyramid
            for block in range(block_count):
                block_stride = 2 if downsamples and block == 0 else 1
                name = f"layer{stage + 1}.{block}"
                x = self._block(x, 64 * 2**stage, block_stride, dilation, name)
            x = hook(x, level)
            pyramid[stride] = x
        return pyramid

    @nn.nowrap
    def _block(self, x: jax.Array, width: int, stride: int, dilation: int, name: str) -> jax.Array:
        """Returns relu(x + F(x)), with `x` projected if F changes its shape."""
        conv = partial(self.layers.conv, bias=False)
        norm = self.layers.norm

        def conv_norm(x: jax.Array, n: int, features: int, size: int, **spacing: Any) -> jax.Array:
            x = conv(features, size, name=f"{name}.conv{n}", **spacing)(x)
            return norm(name=f"{name}.bn{n}")(x)

        if self.bottleneck:
            y = nn.relu(conv_norm(x, 1, width, size=1))
            y = nn.relu(conv_norm(y, 2, width, size=3, stride=stride, dilation=dilation))
            y = conv_norm(y, 3, 4 * width, size=1)
        else:
            y = nn.relu(conv_norm(x, 1, width, size=3, stride=stride, dilation=dilation))
            y = conv_norm(y, 2, width, size=3, dilation=dilation)
        if x.shape != y.shape:
            x = conv(y.shape[-1], 1, stride=stride, name=f"{name}.downsample.0")(x)
            x = norm(name=f"{name}.downsample.1")(x)
        return nn.relu(x + y)
