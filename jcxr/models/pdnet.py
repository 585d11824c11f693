"""PDNet: any encoder and decoder, with the encoder's features weighted by the chest's pose.

From "A Segmentation Method Based on PDNet for Chest X-rays with Targets in Different Positions and
Directions".
"""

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
from jcxr.models.network import Variables

_KERNELS = ((1, 1), (3, 1), (3, 2), (3, 3))  # Sizes and dilations.
_MOST_CHANNELS = 64  # Of a multi-kernel block.


class MultiKernel(nn.Module):
    """Convolutions of four fields of view side by side, then one batch norm over them all."""

    layers: Layers
    features: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        width = -(-self.features // len(_KERNELS))
        views = [
            self.layers.conv(width, size, dilation=d, bias=False, name=f"conv_{size}_{d}")(x)
            for size, d in _KERNELS
        ]
        return nn.relu(self.layers.norm(name="norm")(jnp.concatenate(views, axis=-1)))


class PositionWeights(nn.Module):
    """(x + A y) * 2 sigmoid(B [y, masks]), where y is a multi-kernel block of x and the masks.

    A and B start at zero, so that the encoder starts as it would alone.
    """

    layers: Layers

    @nn.compact
    def __call__(self, x: jax.Array, masks: jax.Array) -> jax.Array:
        conv, channels = self.layers.conv, x.shape[-1]
        width, masks = min(channels, _MOST_CHANNELS), masks.astype(x.dtype)
        y = conv(width, 1, gain=1, name="narrow")(x) + conv(width, 1, bias=False, name="masks")(
            masks
        )
        y = MultiKernel(self.layers, width, name="block")(nn.relu(y))
        weights = conv(channels, 1, gain=0, name="weights")(jnp.concatenate([y, masks], axis=-1))
        return (x + conv(channels, 1, gain=0, name="widen")(y)) * 2 * nn.sigmoid(weights)


class PDNet(EncoderDecoder):
    """With `position` false, it is the network that it wraps."""

    position: bool = True

    @nn.nowrap
    def encode(self, encoder: Encoder, padded: jax.Array, films: jax.Array) -> Pyramid:
        if not self.position:
            return super().encode(encoder, padded, films)
        shape = pose.GRID, pose.GRID, len(pose.DEGREES)
        blank = {name: np.zeros(shape, np.float32) for name in pose.Template._fields}
        template = pose.Template(**self.variable("batch_stats", "template", lambda: blank).value)
        found = pose.estimate(films, template)
        masks = [pose.position_masks(found), pose.expected_mask(found, template)]
        extent = tuple(np.divide(padded.shape, films.shape)[1:3])

        def weigh(x: jax.Array, level: int) -> jax.Array:
            if level < 2:  # These are finer than the pose's grid.
                return x
            here = pose.resample(jnp.concatenate(masks, axis=-1), x.shape[1:3], extent)
            return PositionWeights(self.layers, name=f"position_{level}", parent=self)(x, here)

        return encoder(padded, weigh)

    @nn.nowrap
    def statistics(self, training_set: Iterable[Batch]) -> Variables:
        return {"template": pose.learn_template(training_set)._asdict()} if self.position else {}


NETWORK = PDNet
