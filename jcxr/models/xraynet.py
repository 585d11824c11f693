"""Defines X-RayNet-1 and -2: a SegNet of 17 convolutions under a mesh of 12 residual paths.

Arsalan et al., "Artificial Intelligence-Based Diagnosis of Cardiac and Related Diseases", 2020.

In the paper's notation, T is the output of a block's first convolution, K that of its second, and ~
is batch norm followed by ReLU. Each of the four levels has three residual paths: an inner one in
its encoder block, an inner one in its decoder block, and an outer one from the first to the second.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp

from jcxr.models.layers import Layers
from jcxr.ops.pooling import max_pool, max_unpool

_LEVELS = 4


class EncoderBlock(nn.Module):
    """Computes equation 1, R~ = (T(E) + K(E))~, from the block's input E.

    It returns R~, and also T~(E), with which the first level's outer path starts.
    """

    features: int
    layers: Layers

    @nn.compact
    def __call__(self, e: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Returns two maps (N, H, W, features)."""
        t = self.layers.conv(self.features, name="conv_a")(e)
        t_activated = nn.relu(self.layers.norm(name="norm_a")(t))
        k = self.layers.conv(self.features, name="conv_b")(t_activated)
        return nn.relu(self.layers.norm(name="norm_sum")(t + k)), t_activated


class DecoderBlock(nn.Module):
    """Computes equation 2, S~ = (E + K(D) + F(T(D)))~, from unpooled features D and outer path E.

    F projects T to the width of E, by a 1x1 convolution and batch norm. The last block keeps its
    width, so it neither projects T nor normalises its sum.
    """

    layers: Layers

    @nn.compact
    def __call__(self, d: jax.Array, e: jax.Array) -> jax.Array:
        """Returns features of the same shape as `e`."""
        features = e.shape[-1]
        t = self.layers.conv(d.shape[-1], name="conv_a")(d)
        t_activated = nn.relu(self.layers.norm(name="norm_a")(t))
        k = self.layers.conv(features, name="conv_b")(t_activated)
        if features == d.shape[-1]:
            return e + k + t
        f = self.layers.conv(features, 1, name="conv_inner")(t)
        f = self.layers.norm(name="norm_inner")(f)
        return nn.relu(self.layers.norm(name="norm_sum")(e + k + f))


class XRayNet(nn.Module):
    """Maps films (N, H, W, 1), at least 16 pixels a side, to logits (N, H, W, outputs).

    Attributes:
        width: the number of channels in the first block: 64 in X-RayNet-1 and 32 in X-RayNet-2.
        rectify_logits: whether batch norm and ReLU follow the last convolution, as in the paper.
            Such logits are never negative, so they suit only a softmax.
    """

    outputs: int
    layers: Layers = Layers()
    width: int = 64
    rectify_logits: bool = False

    @nn.compact
    def __call__(self, films: jax.Array) -> jax.Array:
        """Encodes the films in four levels, and decodes them by the pooling indices."""
        x = jnp.repeat(films, 3, axis=-1)  # The paper's network takes grey films as RGB.

        skips = []
        for level in range(_LEVELS):
            block = EncoderBlock(self.width * 2**level, self.layers, name=f"encoder_{level + 1}")
            features, t_activated = block(x)
            outer_path = t_activated if level == 0 else x
            x, indices = max_pool(features)
            skips.append((outer_path, indices, features.shape[1:3]))
        self.layers.offer_to_heads(x)

        for level in reversed(range(_LEVELS)):
            outer_path, indices, size = skips[level]
            x = max_unpool(x, indices, size)
            x = DecoderBlock(self.layers, name=f"decoder_{level + 1}")(x, outer_path)

        logits = self.layers.conv(self.outputs, name="head")(x)
        if self.rectify_logits:
            return nn.relu(self.layers.norm(name="head_norm")(logits))
        return logits


NETWORK = XRayNet
