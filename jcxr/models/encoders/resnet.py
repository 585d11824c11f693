"""ResNet (He et al., 2016), with its layers named as in timm's and torchvision's files."""

from functools import partial

import flax.linen as nn
import jax

from jcxr.models.encoders.base import Adjust, Encoder, Pyramid
from jcxr.models.encoders.stem import Stem
from jcxr.ops.pooling import overlapping_max_pool


class ResNet(Encoder):
    """`blocks` counts those of each stage. A `bottleneck` has a 1x1 convolution at each end."""

    blocks: tuple[int, ...]
    bottleneck: bool

    @nn.compact
    def __call__(self, x: jax.Array, adjust: Adjust) -> Pyramid:
        x = Stem(self.layers, name="conv1")(x)
        x = adjust(nn.relu(self.layers.norm(name="bn1")(x)), 1)
        pyramid = {2: x}
        x = overlapping_max_pool(x)
        for stage, count in enumerate(self.blocks):
            stride, dilation = self.spacing(stage + 2)
            for block in range(count):
                halves = block == 0 and stage > 0 and stride not in pyramid
                x = self._block(x, 64 << stage, 1 + halves, dilation, f"layer{stage + 1}.{block}")
            x = pyramid[stride] = adjust(x, stage + 2)
        return pyramid

    @nn.nowrap
    def _block(self, x: jax.Array, width: int, stride: int, dilation: int, name: str) -> jax.Array:
        conv, norm = partial(self.layers.conv, bias=False), self.layers.norm
        shapes = [(width, 3, stride), (width, 3, 1)]
        if self.bottleneck:
            shapes = [(width, 1, 1), (width, 3, stride), (4 * width, 1, 1)]
        y = x
        for n, (features, size, step) in enumerate(shapes, 1):
            y, apart = nn.relu(y) if n > 1 else y, dilation if size > 1 else 1
            y = conv(features, size, stride=step, dilation=apart, name=f"{name}.conv{n}")(y)
            y = norm(name=f"{name}.bn{n}")(y)
        if x.shape != y.shape:
            x = conv(y.shape[-1], 1, stride=stride, name=f"{name}.downsample.0")(x)
            x = norm(name=f"{name}.downsample.1")(x)
        return nn.relu(x + y)
