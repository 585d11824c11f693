"""U-Net++'s decoder (Zhou et al., 2018), with gates (Li et al., 2020) and pyramid pooling."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from jcxr.imaging.geometry import bilinear_weights
from jcxr.models.decoders.unet import UNet
from jcxr.models.encoders.base import Pyramid
from jcxr.models.layers import Layers
from jcxr.ops.resampling import separably

_GRIDS = (1, 2, 3, 6)


class PyramidPooling(nn.Module):
    """Joins features to their means over four grids (Zhao et al., 2017), each of `width` channels.

    It has no batch norm: one value for each film is too few to estimate it from.
    """

    layers: Layers
    width: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        sides, views = x.shape[1:3], [x]
        for cells in _GRIDS:
            means = separably(x, *(cell_means(side, cells) for side in sides))
            y = nn.relu(self.layers.conv(self.width, 1, gain=1, name=f"grid_{cells}")(means))
            views.append(separably(y, *(bilinear_weights(cells, side) for side in sides)))
        return jnp.concatenate(views, -1)


def cell_means(side: int, cells: int) -> np.ndarray:
    """Weights (cells, side). A pixel that straddles two cells counts wholly in both."""
    cell, pixel = np.ogrid[:cells, :side]
    within = ((pixel + 1) * cells > cell * side) & (pixel * cells < (cell + 1) * side)
    return within / within.sum(1, keepdims=True)


class NestedUNet(UNet):
    """A level has a node for each node below it, which sees all the level's earlier ones.

    Attributes:
        pooled: whether the deepest level goes through `PyramidPooling`.
    """

    pooled: bool = False

    @nn.compact
    def __call__(self, pyramid: Pyramid) -> jax.Array:
        below = [pyramid[max(pyramid)]]
        if self.pooled:
            below = [PyramidPooling(self.layers, 8 * self.width, name="pooling")(below[0])]
        for stride in self.strides(pyramid):
            level = [pyramid[stride]] if stride in pyramid else []
            for column, x in enumerate(below if level else below[-1:]):
                skip = jnp.concatenate(level, -1) if level else None
                level.append(self.node(x, skip, stride, f"up_{stride}_{column}"))
            below = level
        return below[-1]
