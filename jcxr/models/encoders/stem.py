"""Defines the first layer of ImageNet's networks, for grey films."""

import flax.linen as nn
import jax
import numpy as np

from jcxr.models.layers import Conv
from jcxr.ops.convolution import convolve_grey_as_rgb
from jcxr.ops.taps import Spacing

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


class Stem(Conv):
    """Convolves films (N, H, W, 1) as RGB images standardised by ImageNet's mean and std.

    The kernel has three input channels, so that pretrained weights fit.
    """

    features: int = 64
    size: int = 7
    spacing: Spacing = Spacing(stride=2)

    @nn.compact
    def __call__(self, films: jax.Array) -> jax.Array:
        """Returns features (N, H / 2, W / 2, features)."""
        return convolve_grey_as_rgb(
            films,
            self.kernel(3, self.features),
            self.spacing,
            mean=np.array(IMAGENET_MEAN, np.float32),
            std=np.array(IMAGENET_STD, np.float32),
            dtype=self.layers.dtype,
            train=self.layers.train,
        )
