"""Defines the decoder of a ResNet FCN (Long et al., 2015), in torchvision's dilated form."""

import math
from typing import ClassVar

import flax.linen as nn
import jax

from jcxr.models.decoders.base import Decoder
from jcxr.models.encoders.base import Pyramid


class FCN(Decoder):
    """Convolves the deepest level once, to a quarter of its channels, and ignores `width`."""

    output_stride: ClassVar[int] = 8

    @nn.compact
    def __call__(self, pyramid: Pyramid) -> jax.Array:
        """Returns features at the stride of the deepest level."""
        x = pyramid[max(pyramid)]
        return nn.relu(self.layers.normed(x, math.ceil(x.shape[-1] / 4), name="conv"))
