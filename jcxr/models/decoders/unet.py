"""U-Net's decoder (Ronneberger et al., 2015), with or without attention gates."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from jcxr.models.decoders.base import Decoder
from jcxr.models.encoders.base import Pyramid
from jcxr.models.layers import Layers
from jcxr.models.resampling import double


class AttentionGate(nn.Module):
    """skip * sigmoid(psi(relu(W skip + V guide))), all 1x1 (Oktay et al., 2018)."""

    layers: Layers

    @nn.compact
    def __call__(self, skip: jax.Array, guide: jax.Array) -> jax.Array:
        """`guide` has half the sides of `skip`."""
        conv, width = self.layers.conv, -(-skip.shape[-1] // 2)
        own = conv(width, 1, gain=1, name="skip")(skip)
        told = double(conv(width, 1, gain=1, bias=False, name="guide")(guide))
        return skip * nn.sigmoid(conv(1, 1, gain=1, name="psi")(nn.relu(own + told)))


class UNet(Decoder):
    """Each level doubles the one below, joins it to the encoder's, and has two convolutions."""

    gated: bool = False

    @nn.compact
    def __call__(self, pyramid: Pyramid) -> jax.Array:
        x = pyramid[stride := max(pyramid)]
        while stride := stride // 2:
            skips = [pyramid[stride]] if stride in pyramid else []
            if self.gated and skips:
                skips = [AttentionGate(self.layers, name=f"gate_{stride}")(skips[0], x)]
            x = jnp.concatenate([double(x), *skips], axis=-1)
            for name in "ab":
                x = nn.relu(self.layers.normed(x, self.width * stride, name=f"up_{stride}_{name}"))
        return x
