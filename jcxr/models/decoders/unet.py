"""Defines U-Net's decoder (Ronneberger et al., 2015), with or without attention gates."""

import math

import flax.linen as nn
import jax

from jcxr.models.decoders.base import Decoder
from jcxr.models.encoders.base import Pyramid
from jcxr.models.layers import Layers
from jcxr.ops.resampling import upsample_nearest


class AttentionGate(nn.Module):
    """Weighs each pixel of a skip connection by a coarser gating signal (Oktay et al., 2018).

    The result is skip * sigmoid(psi(relu(W skip + V guide))), where W, V and psi are 1x1
    convolutions. `skip` is (N, H, W, C), and `guide` is (N, H / 2, W / 2, any).
    """

    layers: Layers

    @nn.compact
    def __call__(self, skip: jax.Array, guide: jax.Array) -> jax.Array:
        """Returns the weighted `skip`, of the same shape."""
        conv = self.layers.conv
        width = math.ceil(skip.shape[-1] / 2)
        from_skip = conv(width, 1, gain=1, name="skip")(skip)
        from_guide = upsample_nearest(conv(width, 1, gain=1, bias=False, name="guide")(guide))
        attention = nn.sigmoid(conv(1, 1, gain=1, name="psi")(nn.relu(from_skip + from_guide)))
        return skip * attention


class UNet(Decoder):
    """Upsamples each level, joins it to the encoder's features, and convolves the result twice.

    Attributes:
        gated: whether the encoder's features go through an `AttentionGate`.
    """

    gated: bool = False

    @nn.compact
    def __call__(self, pyramid: Pyramid) -> jax.Array:
        """Returns features (N, H / s, W / s, C) of the stride s at which it stops."""
        x = pyramid[max(pyramid)]
        for stride in self.strides(pyramid):
            x = self.node(x, pyramid.get(stride), stride, f"up_{stride}")
        return x

    @nn.nowrap
    def node(self, below: jax.Array, skip: jax.Array | None, stride: int, name: str) -> jax.Array:
        """Applies one decoder block, and returns (N, H, W, width * stride).

        Args:
            below: (N, H / 2, W / 2, any), the features of the next coarser level.
            skip: (N, H, W, any), the features to join them to, if there are any at this stride.
            stride: that of the result.
            name: the start of its layers' names.
        """
        layers = self.layers
        features = self.width * stride
        # The convolution of a concatenation is the sum of the convolutions of its two parts.
        x = layers.conv(features, gain=1, bias=False, doubling=True, name=f"{name}_below")(below)
        if skip is not None:
            if self.gated:
                skip = AttentionGate(layers, name=f"{name}_gate")(skip, below)
            x += layers.conv(features, gain=1, bias=False, name=f"{name}_skip")(skip)
        x = nn.relu(layers.norm(name=f"{name}_sum")(x))
        return nn.relu(layers.normed(x, features, name=name))
