"""jcxr's own network: a residual U-Net that does no work at full resolution.

Squares of pixels are folded into channels on the way in, and logits are unfolded on the way out.
It has no normalisation layer, which Muon does not need, so films and devices never interact.
"""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from jcxr.imaging.preprocessing import MAX_SIZE
from jcxr.models.layers import Layers
from jcxr.ops.resampling import fold, halve, unfold

_GROWTH = (1, 1.5, 2)  # Deeper levels stay as wide as the last.
_BLUR = 1 / 28  # The Gaussian's deviation, as a share of the side.


def sharpen(films: jax.Array) -> jax.Array:
    """Centres films (N, H, W), and weighs their detail eight times as much as their broad shades.

    Outlines lie in the detail, which is too faint in a plain film to be learned early.
    """

    def gaussian(side: int) -> np.ndarray:
        places = np.arange(side, dtype=np.float32) / side
        weights = np.exp(-0.5 * np.minimum(np.abs(places - places[:, None]) / _BLUR, 6) ** 2)
        return weights / weights.sum(0)

    broad = jnp.einsum("nhw,hi,wj->nij", films, *map(gaussian, films.shape[1:]))
    return 2 * (broad - 0.5) + 16 * (films - broad)


class Compact(nn.Module):
    """Maps films (N, H, W, 1) of any size to logits (N, H, W, outputs).

    Attributes:
        width: channels of the first level.
        fold: the side, in pixels, of one cell of the first level.
        levels: each has half the side of the one before.
        blocks: residual convolutions in each level, both down and up.
    """

    outputs: int
    layers: Layers = Layers()
    width: int = 32
    fold: int = 4
    levels: int = 4
    blocks: int = 2

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        conv, (_, rows, columns, _) = functools.partial(self.layers.conv, bias=False), x.shape

        def residual(x: jax.Array, name: str) -> jax.Array:
            for block in range(self.blocks):
                x = nn.relu(x + conv(x.shape[-1], gain=0.5, name=f"{name}_{block}")(x))
            return x

        if (cell := self.fold << (self.levels - 1)) > MAX_SIZE:
            raise ValueError(f"its coarsest cell is over {MAX_SIZE} pixels. Lower fold or levels.")
        x = jnp.pad(sharpen(x[..., 0]), ((0, 0), (0, -rows % cell), (0, -columns % cell)))
        x, skips = fold(x[..., None], self.fold), []
        for level in range(self.levels):
            if level:
                skips.append(x)
                x = halve(x)
            width = round(self.width * _GROWTH[min(level, len(_GROWTH) - 1)])
            x = residual(
                conv(width, 1, gain=1, bias=not level, name=f"down_{level}")(x), f"encoder_{level}"
            )
        for level, skip in reversed(list(enumerate(skips))):
            x = unfold(conv(4 * skip.shape[-1], 1, gain=0.5, name=f"up_{level}")(x), 2)
            x = residual(skip + x, f"decoder_{level}")
        logits = conv(self.fold**2 * self.outputs, 1, gain=0, bias=True, name="head")(x)
        return unfold(logits, self.fold)[:, :rows, :columns]


NETWORK = Compact
