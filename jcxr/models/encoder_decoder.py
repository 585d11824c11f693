"""Any encoder under any decoder."""

from collections.abc import Mapping
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from jcxr.errors import suggest
from jcxr.models.decoders import DECODERS
from jcxr.models.encoders import ENCODERS
from jcxr.models.encoders.base import Encoder, Pyramid
from jcxr.models.layers import Layers
from jcxr.ops.resampling import enlarge


class EncoderDecoder(nn.Module):
    """Maps films (N, H, W, 1) of any size to logits (N, H, W, outputs).

    Attributes:
        encoder: one of `ENCODERS`.
        decoder: one of `DECODERS`.
        width: of the decoder, and of an encoder that is not one of ImageNet's.
        finest: the stride of the decoder's last level, from which logits are enlarged.
    """

    outputs: int
    layers: Layers = Layers()
    encoder: str = "resnet18"
    decoder: str = "unet"
    width: int = 16
    finest: int = 1

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        make = choose("decoder", self.decoder, DECODERS)
        decoder = make(self.layers, self.width, self.finest, name="decoder")
        make = choose("encoder", self.encoder, ENCODERS)
        encoder = make(self.layers, self.width, decoder.coarsest, name="encoder")
        _, rows, columns, _ = x.shape
        rims = [(0, -side % encoder.deepest) for side in (rows, columns)]
        padded = jnp.pad(x, [(0, 0), *rims, (0, 0)])
        features = decoder(self.encode(encoder, padded, x))
        logits = self.layers.conv(self.outputs, 1, gain=0.1, name="head")(features)
        return enlarge(logits, padded.shape[1] // logits.shape[1])[:, :rows, :columns]

    @nn.nowrap
    def encode(self, encoder: Encoder, padded: jax.Array, films: jax.Array) -> Pyramid:
        """What the papers' networks build on. `padded` has zeros below and right of `films`."""
        return encoder(padded, lambda x, level: x)


def choose(option: str, name: str, choices: Mapping[str, Any]) -> Any:
    if name not in choices:
        raise ValueError(f"there is no {option} {name!r}. {suggest(name, choices)}")
    return choices[name]


NETWORK = EncoderDecoder
