"""X-RayNet-1 and -2: a SegNet of 17 convolutions under a mesh of 12 residual paths.

Arsalan et al., "Artificial Intelligence-Based Diagnosis of Cardiac and Related Diseases", 2020.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp

from jcxr.models.layers import Layers
from jcxr.ops.pooling import max_pool, max_unpool


class EncoderBlock(nn.Module):
    """Equation 1. Also returns the first convolution's activation, for the outermost path."""

    features: int
    layers: Layers

    @nn.compact
    def __call__(self, x: jax.Array) -> tuple[jax.Array, jax.Array]:
        first = self.layers.conv(self.features, name="conv_a")(x)
        edges = nn.relu(self.layers.norm(name="norm_a")(first))
        second = self.layers.conv(self.features, name="conv_b")(edges)
        return nn.relu(self.layers.norm(name="norm_sum")(first + second)), edges


class DecoderBlock(nn.Module):
    """Equation 2. The last block keeps its width, so it neither projects nor normalises its sum."""

    layers: Layers

    @nn.compact
    def __call__(self, x: jax.Array, outer: jax.Array) -> jax.Array:
        features = outer.shape[-1]
        first = self.layers.conv(x.shape[-1], name="conv_a")(x)
        second = nn.relu(self.layers.norm(name="norm_a")(first))
        second = self.layers.conv(features, name="conv_b")(second)
        if features == x.shape[-1]:
            return outer + second + first
        inner = self.layers.conv(features, 1, name="conv_inner")(first)
        inner = self.layers.norm(name="norm_inner")(inner)
        return nn.relu(self.layers.norm(name="norm_sum")(outer + second + inner))


class XRayNet(nn.Module):
    """Maps films (N, H, W, 1), at least 16 pixels a side, to logits (N, H, W, outputs).

    Attributes:
        width: channels of the first block: 64 in X-RayNet-1 and 32 in X-RayNet-2.
        rectify_logits: batch norm and ReLU after the last convolution, as in the paper.
            Such logits are never negative, so they suit a softmax only.
    """

    outputs: int
    layers: Layers = Layers()
    width: int = 64
    rectify_logits: bool = False

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        x = jnp.repeat(x, 3, axis=-1)  # The paper's network takes grey films as RGB.
        skips = []
        for level in range(4):
            block = EncoderBlock(self.width << level, self.layers, name=f"encoder_{level + 1}")
            y, edges = block(x)
            outer = x if level else edges
            x, places = max_pool(y)
            skips.append((outer, places, y.shape[1:3]))
        for level, (outer, places, size) in reversed(list(enumerate(skips))):
            x = max_unpool(x, places, size)
            x = DecoderBlock(self.layers, name=f"decoder_{level + 1}")(x, outer)
        x = self.layers.conv(self.outputs, name="head")(x)
        return nn.relu(self.layers.norm(name="head_norm")(x)) if self.rectify_logits else x


NETWORK = XRayNet
