"""Defines ResNet-BS, the residual network for bone suppression of Rajaraman et al. (2021)."""

import flax.linen as nn
import jax

from jcxr.models.layers import Layers
from jcxr.ops.layout import depth_to_space, pad_to_multiple, space_to_depth

_RESIDUAL_SCALE = 0.1


class ResNetBS(nn.Module):
    """Maps films (N, H, W, 1) to films of the same size without their bones.

    It predicts a correction that is added to the film, and starts as the identity.

    Attributes:
        width: the number of filters in every 3x3 convolution.
        blocks: the number of residual blocks. Each has two convolutions, scaled by a tenth.
        fold: the side of the blocks of pixels that become channels. The work falls by its square.
    """

    outputs: int
    layers: Layers = Layers()
    width: int = 64
    blocks: int = 16
    fold: int = 1

    @nn.compact
    def __call__(self, films: jax.Array) -> jax.Array:
        """Returns the films plus the correction."""
        conv = self.layers.conv
        _, rows, columns, _ = films.shape
        centred = 4 * films - 2
        x = space_to_depth(pad_to_multiple(centred, self.fold), self.fold)
        x = conv(self.width, gain=1, name="first")(x)

        long_skip = x
        for block in range(self.blocks):
            y = nn.relu(conv(self.width, name=f"block_{block}_a")(x))
            x += _RESIDUAL_SCALE * conv(self.width, name=f"block_{block}_b")(y)
        x = long_skip + conv(self.width, gain=1, name="last")(x)

        correction = conv(self.outputs * self.fold**2, gain=0, name="head")(x)
        correction = depth_to_space(correction, self.fold)[:, :rows, :columns]
        return films + _RESIDUAL_SCALE * correction


NETWORK = ResNetBS
