"""U-Net's decoder (Ronneberger et al., 2015), with or without attention gates."""

import flax.linen as nn
import jax

from jcxr.models.decoders.base import Decoder
from jcxr.models.encoders.base import Pyramid
from jcxr.models.layers import Layers
from jcxr.ops.resampling import double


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
        x = pyramid[max(pyramid)]
        for stride in self.strides(pyramid):
            x = self.node(x, pyramid.get(stride), stride, f"up_{stride}")
        return x

    @nn.nowrap
    def node(self, below: jax.Array, skip: jax.Array | None, stride: int, name: str) -> jax.Array:
        layers, width = self.layers, self.width * stride
        # One convolution of the two joined, in two parts, so that nothing need be copied.
        y = layers.conv(width, gain=1, bias=False, doubling=True, name=f"{name}_below")(below)
        if skip is not None:
            skip = AttentionGate(layers, name=f"{name}_gate")(skip, below) if self.gated else skip
            y += layers.conv(width, gain=1, bias=False, name=f"{name}_skip")(skip)
        return nn.relu(layers.normed(nn.relu(layers.norm(name=f"{name}_sum")(y)), width, name=name))
