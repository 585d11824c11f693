"""Defines the network that joins any encoder to any decoder."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import flax.linen as nn
import jax

from jcxr.errors import suggest
from jcxr.models.decoders import DECODERS
from jcxr.models.encoders import DINOV2, ENCODERS
from jcxr.models.encoders.base import Encoder, Pyramid
from jcxr.models.layers import Layers
from jcxr.ops.layout import pad_to_multiple
from jcxr.ops.resampling import upsample_bilinear


class EncoderDecoder(nn.Module):
    """Maps films (N, H, W, 1) of any size to logits (N, H, W, outputs).

    Attributes:
        encoder: a name in `ENCODERS`.
        decoder: a name in `DECODERS`.
        width: scales the channels of the decoder, and of an encoder that is not one of ImageNet's.
        finest: the stride of the decoder's last level, from which the logits are upsampled.
        backbone, frozen: the options of the encoder `Dinov2`, which the others ignore.
    """

    outputs: int
    layers: Layers = Layers()
    encoder: str = "resnet18"
    decoder: str = "unet"
    width: int = 16
    finest: int = 1
    backbone: Mapping[str, Any] | None = None
    frozen: bool = False

    @nn.compact
    def __call__(self, films: jax.Array) -> jax.Array:
        """Pads, encodes and decodes the films, and enlarges the logits to their size."""
        make_decoder = choose("decoder", self.decoder, DECODERS)
        make_encoder = choose("encoder", self.encoder, ENCODERS)
        if self.encoder == DINOV2:
            make_encoder = partial(make_encoder, backbone=self.backbone, frozen=self.frozen)
        decoder = make_decoder(self.layers, self.width, self.finest, name="decoder")
        encoder = make_encoder(self.layers, self.width, decoder.output_stride, name="encoder")

        _, rows, columns, _ = films.shape
        padded = pad_to_multiple(films, encoder.size_divisor)
        pyramid = self.encode(encoder, padded, films)
        self.layers.offer_to_heads(pyramid[max(pyramid)])
        features = decoder(pyramid)
        logits = self.layers.conv(self.outputs, 1, gain=0.1, name="head")(features)
        stride = padded.shape[1] // logits.shape[1]
        return upsample_bilinear(logits, stride)[:, :rows, :columns]

    @nn.nowrap
    def encode(self, encoder: Encoder, padded: jax.Array, films: jax.Array) -> Pyramid:
        """Returns the encoder's feature pyramid; subclasses override this to add their own blocks.

        Args:
            encoder: the module named by the option `encoder`.
            padded: `films`, with the zeros below and to the right that the encoder needs.
            films: the network's input, (N, H, W, 1).
        """
        return encoder(padded, lambda features, level: features)


def choose(option: str, name: str, choices: Mapping[str, Any]) -> Any:
    """Returns `choices[name]`.

    Raises:
        ValueError: if there is no such choice. The message names `option` and suggests a value.
    """
    if name not in choices:
        raise ValueError(f"there is no {option} {name!r}. {suggest(name, choices)}")
    return choices[name]


NETWORK = EncoderDecoder
