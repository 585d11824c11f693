"""Adds heads that classify whole films to any network that offers them its deepest features."""

import dataclasses
from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from jcxr.data.film_labels import Head
from jcxr.models.layers import Layers
from jcxr.models.outputs import Outputs

HIDDEN_LAYER = "labels_hidden"
OUTPUT_LAYER = "head_labels"  # It has a channel for each class of each head, in their order.

_HIDDEN_CHANNELS = 128


class WithFilmHeads(nn.Module):
    """Maps films (N, H, W, 1) to the `Outputs` of a network and of heads on its deepest features.

    The heads share a 1x1 convolution, whose mean and maximum over the film feed a linear layer. The
    network's own variables keep their names.

    Attributes:
        make_body: builds the network from its `Layers`.
    """

    make_body: Callable[[Layers], nn.Module]
    layers: Layers
    heads: tuple[Head, ...]

    @nn.compact
    def __call__(self, films: jax.Array) -> Outputs:
        """Returns logits (N, H, W, outputs), and those of each head."""
        offered: list[jax.Array] = []
        body = self.make_body(dataclasses.replace(self.layers, offer_to_heads=offered.append))
        nn.share_scope(self, body)
        maps = body(films)
        if not offered:
            raise ValueError(
                "it offers no features to heads. Call self.layers.offer_to_heads(x) with its "
                "deepest ones."
            )
        x = nn.relu(self.layers.conv(_HIDDEN_CHANNELS, 1, name=HIDDEN_LAYER)(offered[-1]))
        pooled = jnp.concatenate([x.mean((1, 2), keepdims=True), x.max((1, 2), keepdims=True)], -1)
        counts = [len(head.classes) for head in self.heads]
        logits = self.layers.conv(sum(counts), 1, gain=0, name=OUTPUT_LAYER)(pooled)
        logits = logits.reshape(len(films), -1).astype(jnp.float32)
        parts = jnp.split(logits, np.cumsum(counts)[:-1], axis=1)
        return Outputs(maps, {head.column: x for head, x in zip(self.heads, parts, strict=True)})
