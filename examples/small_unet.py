"""A network of your own. It may use Flax's layers as well as those of `layers`."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from jcxr.models.layers import Layers


class SmallUnet(nn.Module):
    outputs: int
    layers: Layers
    width: int
    levels: int = 4

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        skips = []
        for level in range(self.levels):
            skips.append(nn.relu(self.layers.normed(x, self.width << level, name=f"down_{level}")))
            x = nn.max_pool(skips[-1], (2, 2), strides=(2, 2))
        self.layers.offer_to_heads(x)
        x = nn.Dropout(0.1, deterministic=not self.layers.train)(x)
        for level, skip in reversed(list(enumerate(skips))):
            x = jax.image.resize(x, (*skip.shape[:3], x.shape[-1]), "nearest")
            x = jnp.concatenate([x, skip], axis=-1)
            x = nn.relu(self.layers.normed(x, self.width << level, name=f"up_{level}"))
        return self.layers.conv(self.outputs, 1, name="head")(x)


NETWORK = SmallUnet
