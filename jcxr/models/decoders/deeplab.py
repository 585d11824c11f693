"""DeepLabv3+'s decoder (Chen et al., 2018), with separable convolutions."""

from typing import ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp

from jcxr.models.decoders.base import Decoder
from jcxr.models.encoders.base import Pyramid
from jcxr.ops.resampling import enlarge

_DILATIONS = (6, 12, 18)


class DeepLab(Decoder):
    """Atrous spatial pyramid pooling of the deepest level, joined to the level of stride 4."""

    coarsest: ClassVar[int] = 16

    @nn.compact
    def __call__(self, pyramid: Pyramid) -> jax.Array:
        layers, width, deep = self.layers, 16 * self.width, pyramid[max(pyramid)]

        def mix(x: jax.Array, name: str, features: int = width) -> jax.Array:
            return nn.relu(layers.normed(x, features, 1, name=name))

        def separable(x: jax.Array, name: str, dilation: int = 1) -> jax.Array:
            spread = layers.conv(None, dilation=dilation, gain=1, bias=False, name=f"{name}_spread")
            return mix(spread(x), name)

        # No batch norm here: one value for each film is too few to estimate it from.
        whole = nn.relu(
            layers.conv(width, 1, gain=1, name="whole")(deep.mean((1, 2))[:, None, None])
        )
        views = [mix(deep, "point"), *(separable(deep, f"atrous_{d}", d) for d in _DILATIONS)]
        x = mix(jnp.concatenate([*views, jnp.broadcast_to(whole, views[0].shape)], -1), "project")
        x = enlarge(separable(x, "context"), max(pyramid) // 4)
        return separable(
            jnp.concatenate([x, mix(pyramid[4], "detail", 3 * self.width)], -1), "join"
        )
