"""Makes a feature pyramid of DINOv2's tokens and a light convolutional path."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import lax

from jcxr.models.encoders.base import ADAPTER, Encoder, LevelHook, Pyramid
from jcxr.models.encoders.vit import Backbone, Linear, VisionTransformer
from jcxr.models.layers import Layers
from jcxr.ops.resampling import resize_antialiased, upsample_bilinear

DINOV2 = "dinov2"
TRANSFORMER = "transformer"

_TOKEN_LEVEL = 4
_TOKEN_STRIDE = 2**_TOKEN_LEVEL
_TAPPED_BLOCKS = 4


class Dinov2(Encoder):
    """Encodes films with a vision transformer at stride 16, and convolutions at 2, 4 and 8.

    The transformer sees the film resized by patch / 16, so that a token covers 16 x 16 of its
    pixels exactly. The convolutions see the film itself, and place outlines within a patch.

    Attributes:
        backbone: the fields of `Backbone` that differ from DINOv2-small's.
        frozen: whether the transformer gets no gradients, which spares its backward pass.
    """

    size_divisor: ClassVar[int] = _TOKEN_STRIDE
    backbone: Mapping[str, Any] | None = None
    frozen: bool = False

    @nn.compact
    def __call__(self, films: jax.Array, hook: LevelHook) -> Pyramid:
        """Returns the features of each level, by their stride."""
        backbone = Backbone.from_options(self.backbone)
        size = tuple(side // _TOKEN_STRIDE * backbone.patch for side in films.shape[1:3])
        resized = films if size == films.shape[1:3] else resize_antialiased(films, size)
        transformer = VisionTransformer(self.layers, backbone, name=TRANSFORMER)
        tokens = jnp.concatenate(transformer(resized, tapped_blocks(backbone.depth)), -1)
        if self.frozen:
            tokens = lax.stop_gradient(tokens)
        adapter = Adapter(self.layers, self.width, self.output_stride, name=ADAPTER)
        return adapter(films, tokens, hook)


def tapped_blocks(depth: int) -> list[int]:
    """Lists the blocks whose tokens the decoder gets, counting from 1: each quarter's last."""
    parts = range(1, _TAPPED_BLOCKS + 1)
    return sorted({math.ceil(depth * part / _TAPPED_BLOCKS) for part in parts})


class Adapter(nn.Module):
    """Holds the layers of `Dinov2` that are not pretrained. Its attributes are an `Encoder`'s."""

    layers: Layers
    width: int
    output_stride: int

    @nn.compact
    def __call__(self, films: jax.Array, tokens: jax.Array, hook: LevelHook) -> Pyramid:
        """Returns the pyramid of `films` (N, H, W, 1) and their `tokens` (N, H / 16, W / 16, C)."""
        layers = self.layers
        pyramid: Pyramid = {}
        x = 2 * films - 1
        for level in range(1, _TOKEN_LEVEL):
            features, name = self.width * 2 ** (level - 1), f"level_{level}"
            x = layers.conv(features, stride=2, bias=False, name=f"{name}_down")(x)
            x = nn.relu(layers.norm(name=f"{name}_down_norm")(x))
            x = hook(nn.relu(layers.normed(x, features, name=name)), level)
            pyramid[2**level] = x

        y = Linear(layers, 16 * self.width, bias=False, name="tokens")(tokens).astype(layers.dtype)
        y = nn.relu(layers.norm(name="tokens_norm")(y))
        stride = min(_TOKEN_STRIDE, self.output_stride)
        if stride in pyramid:  # A transformer cannot be dilated, so its tokens are enlarged.
            enlarged = upsample_bilinear(y, _TOKEN_STRIDE // stride)
            y = jnp.concatenate([enlarged, pyramid[stride]], -1)
        pyramid[stride] = hook(y, _TOKEN_LEVEL)
        return pyramid
