"""Defines LinkNet's decoder (Chaurasia and Culurciello, 2017)."""

import math

import flax.linen as nn
import jax

from jcxr.models.decoders.base import Decoder
from jcxr.models.encoders.base import Pyramid
from jcxr.ops.layout import interleave_phases


class LinkNet(Decoder):
    """Upsamples each level through a bottleneck, and adds the encoder's features to the result."""

    @nn.compact
    def __call__(self, pyramid: Pyramid) -> jax.Array:
        """Returns features (N, H / s, W / s, C) of the stride s at which it stops."""
        x = pyramid[max(pyramid)]
        for stride in self.strides(pyramid):
            if stride in pyramid:
                skip = pyramid[stride]
                x = self._block(x, skip.shape[-1], f"up_{stride}") + skip
            else:
                x = self._block(x, 2 * self.width, f"up_{stride}")
        return x

    @nn.nowrap
    def _block(self, x: jax.Array, features: int, name: str) -> jax.Array:
        """Narrows `x` to a quarter of its channels, doubles its sides, and widens to `features`."""
        layers = self.layers
        bottleneck = math.ceil(x.shape[-1] / 4)
        x = nn.relu(layers.normed(x, bottleneck, 1, name=f"{name}_narrow"))
        # A 4x4 transposed convolution of stride 2, whose kernel is stored as four 2x2 ones.
        x = interleave_phases(layers.conv(4 * bottleneck, 2, bias=False, name=name)(x))
        x = nn.relu(layers.norm(name=f"{name}_norm")(x))
        return nn.relu(layers.normed(x, features, 1, name=f"{name}_widen"))
