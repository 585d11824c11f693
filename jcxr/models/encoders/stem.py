"""The first layer of ImageNet's networks, for grey films."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from jcxr.models.layers import Conv
from jcxr.ops.taps import Spacing

_MEAN, _DEVIATION = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)[..., None]
_GREY = 0.45


class Stem(Conv):
    """Equal to a convolution of the film as three standardised colours, for a third of the work.

    The colours' kernels are summed. What their means add depends only on which taps lie within
    the film, and so is the same for every film.
    """

    features: int = 64
    size: int = 7
    spacing: Spacing = Spacing(stride=2)

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        kernel, dtype = self.kernel(3, self.features) / _DEVIATION, self.layers.dtype
        y = self.convolve((x - _GREY).astype(dtype), kernel.sum(2, keepdims=True).astype(dtype))

        def within(side: int) -> np.ndarray:
            places = np.arange(0, side, 2)[:, None] + np.arange(self.size) - self.size // 2
            return ((places >= 0) & (places < side)).astype(np.float32)

        means = (kernel * (_GREY - _MEAN)).sum(2)
        return y + jnp.einsum("yi,xj,ijd->yxd", *map(within, x.shape[1:3]), means).astype(dtype)
