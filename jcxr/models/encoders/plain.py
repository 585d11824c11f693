"""U-Net's encoder (Ronneberger et al., 2015), and RNGU-Net's residual form of it."""

from typing import ClassVar

import flax.linen as nn
import jax

from jcxr.models.encoders.base import Adjust, Encoder, Pyramid
from jcxr.ops.pooling import max_pool


class Plain(Encoder):
    """Five levels of two convolutions, each level twice as wide as the one before.

    Attributes:
        residual: three convolutions in place of two, with a shortcut over the last two.
    """

    deepest: ClassVar[int] = 16
    residual: bool = False

    @nn.compact
    def __call__(self, x: jax.Array, adjust: Adjust) -> Pyramid:
        pyramid: Pyramid = {}
        for level in range(5):
            stride, _ = self.spacing(level)
            if level and stride not in pyramid:
                x, _ = max_pool(x)
            x = pyramid[stride] = adjust(self._block(x, level), level)
        return pyramid

    @nn.nowrap
    def _block(self, x: jax.Array, level: int) -> jax.Array:
        def conv(x: jax.Array, name: str) -> jax.Array:
            width, dilation = self.width << level, self.spacing(level)[1]
            return self.layers.normed(x, width, dilation=dilation, name=f"level_{level}_{name}")

        first = nn.relu(conv(x, "a"))
        second = nn.relu(conv(first, "b"))
        return nn.relu(first + conv(second, "c")) if self.residual else second
