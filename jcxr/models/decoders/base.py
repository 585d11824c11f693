"""What every decoder is."""

from typing import ClassVar

import flax.linen as nn

from jcxr.models.encoders.base import Pyramid
from jcxr.models.layers import Layers


class Decoder(nn.Module):
    """Called with a `Pyramid`. Its features may be coarser than the film, by a whole factor.

    Attributes:
        coarsest: the largest stride that it wants of the encoder.
        width: scales its channels. At 16 they are those of segmentation_models.pytorch.
        finest: the stride at which it stops, if it rises level by level.
    """

    coarsest: ClassVar[int] = 32
    layers: Layers
    width: int
    finest: int = 1

    @nn.nowrap
    def strides(self, pyramid: Pyramid) -> list[int]:
        """Of the levels above the deepest, in the order in which it makes them."""
        halves = (max(pyramid) >> level for level in range(1, max(pyramid).bit_length()))
        return [stride for stride in halves if stride >= self.finest]
