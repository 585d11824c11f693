"""LinkNet's decoder (Chaurasia and Culurciello, 2017)."""

import flax.linen as nn
import jax

from jcxr.models.decoders.base import Decoder
from jcxr.models.encoders.base import Pyramid
from jcxr.ops.resampling import unfold_squares


class LinkNet(Decoder):
    """Each level doubles the one below, at a quarter of its channels, and adds the encoder's."""

    @nn.compact
    def __call__(self, pyramid: Pyramid) -> jax.Array:
        layers, x = self.layers, pyramid[max(pyramid)]
        for stride in self.strides(pyramid):
            skip, name = pyramid.get(stride), f"up_{stride}"
            features = 2 * self.width if skip is None else skip.shape[-1]
            x = nn.relu(layers.normed(x, -(-x.shape[-1] // 4), 1, name=f"{name}_narrow"))
            x = unfold_squares(layers.conv(4 * x.shape[-1], 2, bias=False, name=name)(x))
            x = nn.relu(layers.norm(name=f"{name}_norm")(x))
            x = nn.relu(layers.normed(x, features, 1, name=f"{name}_widen"))
            x = x if skip is None else x + skip
        return x
