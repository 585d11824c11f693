"""Defines RNGU-Net: a residual encoder, an improved non-local block, and attention gates.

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

_MAX_POSITIONS = 2**14  # Every pair takes memory: 1 GB a film, at this many.


class NonLocal(nn.Module):
    """Adds to each position of `x` (N, H, W, C) its attention to all others (Wang et al., 2018).

    These are the paper's equations 1 and 2, with the embedded Gaussian as the pairwise function:

        y = softmax(theta(x) phi(x)^T / sqrt(d)) g(x)
        z = W y + x

    theta, phi, g and W are 1x1 convolutions. W starts at zero, and d is C / 2.

    Attributes:
        improved: whether d is C / 2 + 1 and there is a second phi. W then takes both results.
    """

    layers: Layers
    improved: bool = False

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        """Returns features of the same shape as `x`."""
        n, h, w, channels = x.shape
        if h * w > _MAX_POSITIONS:
            raise ValueError(
                f"its non-local block has over {_MAX_POSITIONS:,} places. Lower the size."
            )
        depth = channels // 2 + 1 if self.improved else channels // 2
        key_names = ("phi", "second_phi") if self.improved else ("phi",)

        def embed(name: str) -> jax.Array:
            return self.layers.conv(depth, 1, gain=1, name=name)(x).reshape(n, h * w, depth)

        queries = embed("theta") / math.sqrt(depth)
        values = embed("g")
        attended = []
        for name in key_names:
            scores = jnp.einsum("nid,njd->nij", queries, embed(name)).astype(jnp.float32)
            attention = jax.nn.softmax(scores).astype(values.dtype)
            attended.append(attention @ values)
        y = jnp.concatenate(attended, axis=-1).reshape(n, h, w, -1)
        return x + self.layers.conv(channels, 1, gain=0, name="w")(y)


_BLOCKS = {"none": None, "classic": NonLocal, "improved": partial(NonLocal, improved=True)}


class RNGUNet(EncoderDecoder):
    """Extends `EncoderDecoder` with a non-local block after the encoder's deepest level.

    Attributes:
        non_local: the kind of block: "improved", "classic" or "none".
    """

    encoder: str = "residual"
    decoder: str = "attention_unet"
    non_local: str = "improved"

    @nn.nowrap
    def encode(self, encoder: Encoder, padded: jax.Array, films: jax.Array) -> Pyramid:
        """Returns the encoder's pyramid, with the non-local block applied to its deepest level."""
        pyramid = super().encode(encoder, padded, films)
        make_block = choose("non-local block", self.non_local, _BLOCKS)
        if make_block is not None:
            deepest = max(pyramid)
            pyramid[deepest] = make_block(self.layers, name="non_local")(pyramid[deepest])
        return pyramid


NETWORK = RNGUNet
