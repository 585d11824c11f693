"""What every decoder is."""

from typing import ClassVar

import flax.linen as nn

from jcxr.models.layers import Layers


class Decoder(nn.Module):
    """Called with a `Pyramid`. Its features may be coarser than the film, by a whole factor.

    Attributes:
        coarsest: the largest stride that it wants of the encoder.
        width: scales its channels. At 16 they are those of segmentation_models.pytorch.
    """

    coarsest: ClassVar[int] = 32
    layers: Layers
    width: int
