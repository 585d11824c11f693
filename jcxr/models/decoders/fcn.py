"""The decoder of a ResNet FCN (Long et al., 2015), in the dilated form that torchvision has."""

from typing import ClassVar

import flax.linen as nn
import jax

from jcxr.models.decoders.base import Decoder
from jcxr.models.encoders.base import Pyramid


class FCN(Decoder):
    """One convolution of the deepest level, to a quarter of its channels. It has no `width`."""

    coarsest: ClassVar[int] = 8

    @nn.compact
    def __call__(self, pyramid: Pyramid) -> jax.Array:
        x = pyramid[max(pyramid)]
        return nn.relu(self.layers.normed(x, -(-x.shape[-1] // 4), name="conv"))
