"""Defines the interface that every encoder has."""

from collections.abc import Callable
from typing import ClassVar

import flax.linen as nn
import jax

from jcxr.models.layers import Layers

# Feature maps (N, H / stride, W / stride, C) of films (N, H, W, 1), by their stride.
Pyramid = dict[int, jax.Array]
# Maps a level's features and its number to the features that replace them, both in the pyramid and
# as the next level's input. Level n has a stride of 2^n, unless it is dilated.
LevelHook = Callable[[jax.Array, int], jax.Array]
# The name of an encoder's submodule that is never pretrained, and so learns at the decoder's rate.
ADAPTER = "adapter"


class Encoder(nn.Module):
    """Maps films (N, H, W, 1) and a `LevelHook` to a `Pyramid`.

    Attributes:
        size_divisor: a number that must divide both sides of the films.
        width: the number of channels in the first level, where the architecture leaves it open.
        output_stride: the largest stride. Levels that would have a larger one are dilated instead.
    """

    size_divisor: ClassVar[int] = 32
    layers: Layers
    width: int
    output_stride: int

    def stride_and_dilation(self, level: int) -> tuple[int, int]:
        """Returns the stride and the dilation of a level; their product is 2 ** `level`."""
        stride = min(2**level, self.output_stride)
        return stride, 2**level // stride
