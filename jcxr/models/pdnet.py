"""Defines PDNet: any encoder and decoder, with the encoder's features weighted by the chest's pose.

From "A Segmentation Method Based on PDNet for Chest X-rays with Targets in Different Positions and
Directions", section 4.2.3. `jcxr.models.pose` is the paper's position and direction module, F_pd.
"""

import math
from collections.abc import Iterable

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from jcxr.data.batch import Batch
from jcxr.models import pose
from jcxr.models.encoder_decoder import EncoderDecoder
from jcxr.models.encoders.base import Encoder, Pyramid
from jcxr.models.layers import Layers
from jcxr.models.outputs import Variables
from jcxr.ops.resampling import resize_antialiased

_SIZES_AND_DILATIONS = ((1, 1), (3, 1), (3, 2), (3, 3))
_MAX_MULTI_KERNEL_CHANNELS = 64
_FIRST_WEIGHTED_LEVEL = 2  # Earlier levels are finer than the pose's grid.


class MultiKernel(nn.Module):
    """Applies convolutions of four receptive fields side by side, then one batch norm and ReLU.

    Attributes:
        features: the number of output channels, which is rounded up to a multiple of four.
    """

    layers: Layers
    features: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        """Returns the four outputs as the channels of one map, with the sides of `x`."""
        width = math.ceil(self.features / len(_SIZES_AND_DILATIONS))
        branches = []
        for size, dilation in _SIZES_AND_DILATIONS:
            name = f"conv_{size}_{dilation}"
            conv = self.layers.conv(width, size, dilation=dilation, bias=False, name=name)
            branches.append(conv(x))
        return nn.relu(self.layers.norm(name="norm")(jnp.concatenate(branches, axis=-1)))


class PositionWeights(nn.Module):
    """Weights features `x` (N, H, W, C) by position `masks` (N, H, W, M).

    The result is (x + A y) * 2 sigmoid(B [y, masks]), where y is a multi-kernel block of x and the
    masks. A and B are 1x1 convolutions that start at zero, so the encoder starts as it would alone.
    """

    layers: Layers

    @nn.compact
    def __call__(self, x: jax.Array, masks: jax.Array) -> jax.Array:
        """Returns features of the same shape as `x`."""
        conv = self.layers.conv
        channels = x.shape[-1]
        width = min(channels, _MAX_MULTI_KERNEL_CHANNELS)
        masks = masks.astype(x.dtype)

        from_features = conv(width, 1, gain=1, name="narrow")(x)
        from_masks = conv(width, 1, bias=False, name="masks")(masks)
        y = MultiKernel(self.layers, width, name="block")(nn.relu(from_features + from_masks))

        gate = conv(channels, 1, gain=0, name="weights")(jnp.concatenate([y, masks], axis=-1))
        residual = conv(channels, 1, gain=0, name="widen")(y)
        return (x + residual) * 2 * nn.sigmoid(gate)


class PDNet(EncoderDecoder):
    """Extends `EncoderDecoder` with position weights at each encoder level from stride 4 on.

    Attributes:
        position: whether to apply the weights. Without them it is the plain encoder and decoder.
    """

    position: bool = True

    @nn.nowrap
    def encode(self, encoder: Encoder, padded: jax.Array, films: jax.Array) -> Pyramid:
        """Estimates each film's pose, and weights the encoder's levels by masks in that pose."""
        if not self.position:
            return super().encode(encoder, padded, films)
        stored = self.variable("batch_stats", "template", self._blank_template).value
        template = pose.Template(**stored)
        chest_pose = pose.estimate(films, template)
        masks = [pose.position_masks(chest_pose), pose.expected_mask(chest_pose, template)]
        # The masks cover the film, and the features cover its padding too.
        extent = tuple(np.divide(padded.shape[1:3], films.shape[1:3]))

        def weigh(x: jax.Array, level: int) -> jax.Array:
            if level < _FIRST_WEIGHTED_LEVEL:
                return x
            level_masks = resize_antialiased(jnp.concatenate(masks, axis=-1), x.shape[1:3], extent)
            block = PositionWeights(self.layers, name=f"position_{level}", parent=self)
            return block(x, level_masks)

        return encoder(padded, weigh)

    @nn.nowrap
    def statistics(self, training_set: Iterable[Batch]) -> Variables:
        """Learns the template from the training films, and returns it for `batch_stats`."""
        return {"template": pose.learn_template(training_set)._asdict()} if self.position else {}

    @nn.nowrap
    def _blank_template(self) -> Variables:
        shape = (pose.GRID, pose.GRID, len(pose.DEGREES))
        return {name: self.layers.full(shape, 0, np.float32) for name in pose.Template._fields}


NETWORK = PDNet
