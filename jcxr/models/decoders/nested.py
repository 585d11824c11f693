"""Defines U-Net++'s decoder (Zhou et al., 2018), with gates (Li et al., 2020) and PSP pooling."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from jcxr.models.decoders.unet import UNet
from jcxr.models.encoders.base import Pyramid
from jcxr.models.layers import Layers
from jcxr.ops.resampling import adaptive_average_pool, resize_bilinear

_GRID_SIDES = (1, 2, 3, 6)


class PyramidPooling(nn.Module):
    """Joins features to their means over four grids, as in PSPNet (Zhao et al., 2017).

    It has no batch norm: one value for each film is too few to estimate it from.

    Attributes:
        width: the number of channels that each grid adds.
    """

    layers: Layers
    width: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        """Returns `x` (N, H, W, C), followed by `width` channels for each grid."""
        branches = [x]
        for cells in _GRID_SIDES:
            pooled = adaptive_average_pool(x, cells)
            y = nn.relu(self.layers.conv(self.width, 1, gain=1, name=f"grid_{cells}")(pooled))
            branches.append(resize_bilinear(y, x.shape[1:3]))
        return jnp.concatenate(branches, -1)


class NestedUNet(UNet):
    """Decodes with U-Net++'s nested, dense skip connections.

    A level starts with the encoder's features, and gains a node for each node of the coarser level
    below it. Each new node sees that one, and all the earlier nodes of its own level. A level that
    the encoder lacks has a single node.

    Attributes:
        pooled: whether the deepest level goes through `PyramidPooling`.
    """

    pooled: bool = False

    @nn.compact
    def __call__(self, pyramid: Pyramid) -> jax.Array:
        """Returns features (N, H / s, W / s, C) of the stride s at which it stops."""
        deepest = pyramid[max(pyramid)]
        if self.pooled:
            deepest = PyramidPooling(self.layers, 8 * self.width, name="pooling")(deepest)
        nodes_below = [deepest]
        for stride in self.strides(pyramid):
            if stride in pyramid:
                nodes = [pyramid[stride]]
                for column, below in enumerate(nodes_below):
                    skip = jnp.concatenate(nodes, -1)
                    nodes.append(self.node(below, skip, stride, f"up_{stride}_{column}"))
            else:
                nodes = [self.node(nodes_below[-1], None, stride, f"up_{stride}_0")]
            nodes_below = nodes
        return nodes_below[-1]
