"""Defines DeepLabv3+'s decoder (Chen et al., 2018), with separable convolutions."""

from typing import ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp

from jcxr.models.decoders.base import Decoder
from jcxr.models.encoders.base import Pyramid
from jcxr.ops.resampling import upsample_bilinear

_ATROUS_RATES = (6, 12, 18)
_LOW_LEVEL_STRIDE = 4


class DeepLab(Decoder):
    """Joins atrous spatial pyramid pooling of the deepest level to the level of stride 4."""

    output_stride: ClassVar[int] = 16

    @nn.compact
    def __call__(self, pyramid: Pyramid) -> jax.Array:
        """Returns features (N, H / 4, W / 4, C)."""
        stride = max(pyramid)
        context = self._separable(self._aspp(pyramid[stride]), "context")
        context = upsample_bilinear(context, stride // _LOW_LEVEL_STRIDE)
        low_level = self._pointwise(pyramid[_LOW_LEVEL_STRIDE], 3 * self.width, "detail")
        return self._separable(jnp.concatenate([context, low_level], -1), "join")

    @nn.nowrap
    def _aspp(self, x: jax.Array) -> jax.Array:
        """Mixes a 1x1 convolution of `x`, three atrous ones, and its mean over the image."""
        features = 16 * self.width
        # No batch norm here: one value for each film is too few to estimate it from.
        pooled = x.mean((1, 2))[:, None, None]
        pooled = nn.relu(self.layers.conv(features, 1, gain=1, name="whole")(pooled))
        branches = [self._pointwise(x, features, "point")]
        branches += [self._separable(x, f"atrous_{rate}", rate) for rate in _ATROUS_RATES]
        branches.append(jnp.broadcast_to(pooled, branches[0].shape))
        return self._pointwise(jnp.concatenate(branches, -1), features, "project")

    @nn.nowrap
    def _separable(self, x: jax.Array, name: str, dilation: int = 1) -> jax.Array:
        """Applies a depthwise 3x3 convolution, and then a pointwise one."""
        depthwise = self.layers.conv(
            None, dilation=dilation, gain=1, bias=False, name=f"{name}_spread"
        )
        return self._pointwise(depthwise(x), 16 * self.width, name)

    @nn.nowrap
    def _pointwise(self, x: jax.Array, features: int, name: str) -> jax.Array:
        return nn.relu(self.layers.normed(x, features, 1, name=name))
