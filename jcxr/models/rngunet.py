"""RNGU-Net: a residual encoder, an improved non-local block, and a decoder with attention gates.

From "RNGU-NET: a novel efficient approach in Segmenting Tuberculosis using chest X-Ray images".
"""

import math
from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp

from jcxr.models.encoder_decoder import EncoderDecoder, choose
from jcxr.models.encoders.base import Encoder, Pyramid
from jcxr.models.layers import Layers

_MOST_PLACES = 2**14  # Every pair takes memory: 1 GB a film, at this many.


class NonLocal(nn.Module):
    """x + W softmax(theta(x) phi(x)^T / sqrt(d)) g(x), over all places (Wang et al., 2018).

    All four are 1x1 convolutions. W starts at zero, and d is half the channels of x.

    Attributes:
        improved: d is one more, and one more convolution is a second phi. W takes what both find.
    """

    layers: Layers
    improved: bool = False

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        n, h, w, channels = x.shape
        if h * w > _MOST_PLACES:
            raise ValueError(
                f"its non-local block has over {_MOST_PLACES:,} places. Lower the size."
            )
        depth = channels // 2 + self.improved

        def embed(name: str) -> jax.Array:
            return self.layers.conv(depth, 1, gain=1, name=name)(x).reshape(n, h * w, depth)

        queries, values, found = embed("theta") / math.sqrt(depth), embed("g"), []
        for name in ("phi", "second_phi")[: 1 + self.improved]:
            likeness = jnp.einsum("nid,njd->nij", queries, embed(name)).astype(jnp.float32)
            found.append(jax.nn.softmax(likeness).astype(values.dtype) @ values)
        y = jnp.concatenate(found, axis=-1).reshape(n, h, w, -1)
        return x + self.layers.conv(channels, 1, gain=0, name="w")(y)


_BLOCKS = {"none": None, "classic": NonLocal, "improved": partial(NonLocal, improved=True)}


class RNGUNet(EncoderDecoder):
    """`non_local` is the block after the deepest level: "improved", "classic" or "none"."""

    encoder: str = "residual"
    decoder: str = "attention_unet"
    non_local: str = "improved"

    @nn.nowrap
    def encode(self, encoder: Encoder, padded: jax.Array, films: jax.Array) -> Pyramid:
        pyramid = super().encode(encoder, padded, films)
        if block := choose("non-local block", self.non_local, _BLOCKS):
            pyramid[max(pyramid)] = block(self.layers, name="non_local")(pyramid[max(pyramid)])
        return pyramid


NETWORK = RNGUNet
