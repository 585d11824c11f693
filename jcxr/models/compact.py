"""Defines jcxr's own network: a residual U-Net that does no work at full resolution.

Blocks of pixels become channels on the way in (space to depth), and logits become pixels again on
the way out. It has no normalisation layer, which the Muon optimiser does not need, so neither the
films of a batch nor the devices ever interact.
"""

import functools

import flax.linen as nn
import jax

from jcxr.imaging.preprocessing import MAX_SIZE
from jcxr.models.layers import Layers
from jcxr.ops.layout import depth_to_space, pad_to_multiple, space_to_depth
from jcxr.ops.resampling import average_pool, gaussian_blur

_WIDTH_FACTORS = (1, 1.5, 2)  # Of each level. Deeper levels stay as wide as the last.
_BLUR_STD = 1 / 28  # As a fraction of the film's side.


def sharpen(films: jax.Array) -> jax.Array:
    """Centres `films` (N, H, W), and weighs their detail eight times as much as their blurred copy.

    This is an unsharp mask. Outlines lie in the detail, which is too faint in a plain film to be
    learned early.
    """
    blurred = gaussian_blur(films, _BLUR_STD)
    return 2 * (blurred - 0.5) + 16 * (films - blurred)


class Compact(nn.Module):
    """Maps films (N, H, W, 1) of any size to logits (N, H, W, outputs).

    Attributes:
        width: the number of channels in the first level.
        fold: the side of the blocks of pixels that become channels: the first level's stride.
        levels: the number of resolutions, each with half the side of the one before.
        blocks: the number of residual convolutions in each level of the encoder and the decoder.
    """

    outputs: int
    layers: Layers = Layers()
    width: int = 32
    fold: int = 4
    levels: int = 4
    blocks: int = 2

    @nn.compact
    def __call__(self, films: jax.Array) -> jax.Array:
        """Encodes and decodes the films at a fraction of their resolution."""
        conv = functools.partial(self.layers.conv, bias=False)
        _, rows, columns, _ = films.shape
        largest_stride = self.fold << (self.levels - 1)
        if largest_stride > MAX_SIZE:
            raise ValueError(f"its coarsest cell is over {MAX_SIZE} pixels. Lower fold or levels.")

        def residual_blocks(x: jax.Array, name: str) -> jax.Array:
            for block in range(self.blocks):
                x = nn.relu(x + conv(x.shape[-1], gain=0.5, name=f"{name}_{block}")(x))
            return x

        x = pad_to_multiple(sharpen(films[..., 0]), largest_stride)
        x = space_to_depth(x[..., None], self.fold)

        skips = []
        for level in range(self.levels):
            if level > 0:
                skips.append(x)
                x = average_pool(x)
            width = round(self.width * _WIDTH_FACTORS[min(level, len(_WIDTH_FACTORS) - 1)])
            x = conv(width, 1, gain=1, bias=level == 0, name=f"down_{level}")(x)
            x = residual_blocks(x, f"encoder_{level}")
        self.layers.offer_to_heads(x)

        for level, skip in reversed(list(enumerate(skips))):
            x = conv(4 * skip.shape[-1], 1, gain=0.5, name=f"up_{level}")(x)
            x = residual_blocks(skip + depth_to_space(x, 2), f"decoder_{level}")

        logits = conv(self.fold**2 * self.outputs, 1, gain=0, bias=True, name="head")(x)
        return depth_to_space(logits, self.fold)[:, :rows, :columns]


NETWORK = Compact
