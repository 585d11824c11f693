"""The residual network for bone suppression of Rajaraman et al. (2021)."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from jcxr.models.layers import Layers
from jcxr.ops.resampling import fold, unfold

_BLOCK_GAIN = 0.1


class ResNetBS(nn.Module):
    """Maps films (N, H, W, 1) to films. It adds its output to its input, and starts at nothing.

    Attributes:
        width: filters of every 3x3 convolution.
        blocks: each of two convolutions, whose sum is scaled by a tenth.
        fold: the side of the squares of pixels that become channels. It saves its square in work.
    """

    outputs: int
    layers: Layers = Layers()
    width: int = 64
    blocks: int = 16
    fold: int = 1

    @nn.compact
    def __call__(self, films: jax.Array) -> jax.Array:
        conv, (_, rows, columns, _) = self.layers.conv, films.shape
        rims = [(0, -side % self.fold) for side in (rows, columns)]
        squares = fold(jnp.pad(4 * films - 2, [(0, 0), *rims, (0, 0)]), self.fold)
        x = first = conv(self.width, gain=1, name="first")(squares)
        for block in range(self.blocks):
            y = nn.relu(conv(self.width, name=f"block_{block}_a")(x))
            x += _BLOCK_GAIN * conv(self.width, name=f"block_{block}_b")(y)
        x = first + conv(self.width, gain=1, name="last")(x)
        change = conv(self.outputs * self.fold**2, gain=0, name="head")(x)
        return films + _BLOCK_GAIN * unfold(change, self.fold)[:, :rows, :columns]


NETWORK = ResNetBS
