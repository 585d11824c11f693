"""What every encoder is."""

from collections.abc import Callable
from typing import ClassVar

import flax.linen as nn
import jax

from jcxr.models.layers import Layers

# Features by their stride: the side of one of their cells, in pixels of the film.
Pyramid = dict[int, jax.Array]
# Maps a level's features, and its number, to what takes their place, in later levels too.
Adjust = Callable[[jax.Array, int], jax.Array]


class Encoder(nn.Module):
    """Called with films whose sides are multiples of `deepest`, and an `Adjust`.

    Attributes:
        width: channels of the first level, where the architecture leaves them open.
        coarsest: the largest stride. Levels that would have more are dilated instead.
    """

    deepest: ClassVar[int] = 32
    layers: Layers
    width: int
    coarsest: int

    def spacing(self, level: int) -> tuple[int, int]:
        """The stride and the dilation of a level whose own stride is 2 ** `level`."""
        stride = min(2**level, self.coarsest)
        return stride, 2**level // stride
