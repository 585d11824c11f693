"""DenseNet (Huang et al., 2017), with its layers named as in timm's and torchvision's files."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from jcxr.models.encoders.base import Adjust, Encoder, Pyramid
from jcxr.models.encoders.stem import Stem
from jcxr.ops.pooling import overlapping_max_pool
from jcxr.ops.resampling import halve

_GROWTH = 32


class DenseNet(Encoder):
    """`blocks` counts the layers of each dense block. A level is a block's normalised output."""

    blocks: tuple[int, ...]

    @nn.compact
    def __call__(self, x: jax.Array, adjust: Adjust) -> Pyramid:
        def conv(x: jax.Array, features: int, size: int, name: str, dilation: int = 1) -> jax.Array:
            name = f"features.{name}"
            return self.layers.conv(features, size, dilation=dilation, bias=False, name=name)(x)

        def activate(x: jax.Array, name: str) -> jax.Array:
            return nn.relu(self.layers.norm(name=f"features.{name}")(x))

        x = adjust(activate(Stem(self.layers, name="features.conv0")(x), "norm0"), 1)
        pyramid = {2: x}
        x = overlapping_max_pool(x)
        for block, count in enumerate(self.blocks, 1):
            stride, dilation = self.spacing(block + 1)
            if block > 1:  # Pooling commutes with the 1x1 convolution, and spares most of its work.
                x = x if stride in pyramid else halve(x)
                x = conv(x, x.shape[-1] // 2, 1, f"transition{block - 1}.conv")
            for layer in range(1, count + 1):
                name = f"denseblock{block}.denselayer{layer}"
                y = conv(activate(x, f"{name}.norm1"), 4 * _GROWTH, 1, f"{name}.conv1")
                y = activate(y, f"{name}.norm2")
                y = conv(y, _GROWTH, 3, f"{name}.conv2", dilation=dilation)
                x = jnp.concatenate([x, y], axis=-1)
            x = activate(x, "norm5" if block == len(self.blocks) else f"transition{block}.norm")
            x = pyramid[stride] = adjust(x, block + 1)
        return pyramid
