"""Defines U-Net's encoder (Ronneberger et al., 2015), and RNGU-Net's residual form of it."""

from typing import ClassVar

import flax.linen as nn
import jax

from jcxr.models.encoders.base import Encoder, LevelHook, Pyramid
from jcxr.ops.pooling import max_pool

_LEVELS = 5


class Plain(Encoder):
    """Encodes films in five levels of two convolutions, each twice as wide as the one before.

    Attributes:
        residual: whether a level has three convolutions, with a shortcut over the last two.
    """

    size_divisor: ClassVar[int] = 16
    residual: bool = False

    @nn.compact
    def __call__(self, x: jax.Array, hook: LevelHook) -> Pyramid:
        """Returns the features of each level, by their stride."""
        pyramid: Pyramid = {}
        for level in range(_LEVELS):
            stride, dilation = self.stride_and_dilation(level)
            if level > 0 and stride not in pyramid:
                x, _ = max_pool(x)
            x = self._block(x, self.width * 2**level, dilation, f"level_{level}")
            x = hook(x, level)
            pyramid[stride] = x
        return pyramid

    @nn.nowrap
    def _block(self, x: jax.Array, features: int, dilation: int, name: str) -> jax.Array:
        def conv_norm(x: jax.Array, suffix: str) -> jax.Array:
            return self.layers.normed(x, features, dilation=dilation, name=f"{name}_{suffix}")

        first = nn.relu(conv_norm(x, "a"))
        second = nn.relu(conv_norm(first, "b"))
        return nn.relu(first + conv_norm(second, "c")) if self.residual else second
