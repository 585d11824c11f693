"""Defines the interface that every decoder has."""

from typing import ClassVar

import flax.linen as nn

from jcxr.models.encoders.base import Pyramid
from jcxr.models.layers import Layers


class Decoder(nn.Module):
    """Maps an encoder's `Pyramid` to features (N, H / stride, W / stride, C), at a whole stride.

    Attributes:
        output_stride: the largest stride that it wants from the encoder.
        width: scales its channels. At 16 they are those of segmentation_models.pytorch.
        finest: the stride at which it stops, if it upsamples level by level.
    """

    output_stride: ClassVar[int] = 32
    layers: Layers
    width: int
    finest: int = 1

    @nn.nowrap
    def strides(self, pyramid: Pyramid) -> list[int]:
        """Returns the strides of its levels, from half the pyramid's largest to `finest`."""
        largest = max(pyramid)
        strides = (largest >> halvings for halvings in range(1, largest.bit_length()))
        return [stride for stride in strides if stride >= self.finest]
