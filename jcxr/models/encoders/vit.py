"""Defines DINOv2's vision transformer (Oquab et al., 2024), as transformers' `Dinov2Model` is."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any, Self

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jcxr.models.encoders.stem import IMAGENET_MEAN, IMAGENET_STD
from jcxr.models.layers import Conv, Layers
from jcxr.ops import products
from jcxr.ops.convolution import MID_GREY
from jcxr.ops.layout import space_to_depth
from jcxr.ops.platforms import product_dtype
from jcxr.ops.resampling import resize_bicubic
from jcxr.ops.taps import Spacing

_EMBEDDING_STD = 0.02
_LAYER_SCALE = 0.1  # That of a random start.
_MAX_PARAMETERS = 2 * 10**9  # DINOv2-giant has 1.1 billion.
_RANGES = {
    "features": (1, 4096),
    "depth": (1, 64),
    "heads": (1, 64),
    "hidden": (1, 16384),
    "patch": (1, 32),
    "grid": (1, 128),
    "registers": (0, 64),
}


@dataclasses.dataclass(frozen=True)
class Backbone:
    """Holds the architecture of one member of DINOv2's family. The defaults are DINOv2-small's.

    Attributes:
        features: the length of a token.
        depth: the number of blocks.
        heads: the number of attention heads, which divides `features`.
        hidden: the number of units in a block's MLP.
        swiglu: whether those units are gated, as DINOv2-giant's are. Otherwise they are GELUs.
        qkv_bias: whether queries, keys and values have biases.
        patch: the side of a patch, in pixels.
        grid: the side of the square of position embeddings, in patches.
        registers: the number of register tokens (Darcet et al., 2024).
        antialias: whether position embeddings are resized with antialiasing.
        epsilon: is added to the variance in layer norm.
        mean, std: of each colour that it was trained on, in images from 0 to 1.

    Raises:
        ValueError: if a value is of the wrong type, or absurd.
    """

    features: int = 384
    depth: int = 12
    heads: int = 6
    hidden: int = 1536
    swiglu: bool = False
    qkv_bias: bool = True
    patch: int = 14
    grid: int = 37
    registers: int = 0
    antialias: bool = False
    epsilon: float = 1e-6
    mean: Sequence[float] = IMAGENET_MEAN
    std: Sequence[float] = IMAGENET_STD

    def __post_init__(self) -> None:
        for name, (low, high) in _RANGES.items():
            value = getattr(self, name)
            if type(value) is not int or not low <= value <= high:
                raise ValueError(
                    f"the backbone's {name} cannot be {value!r}, only a whole number from {low} "
                    f"to {high}"
                )
        for name in ("swiglu", "qkv_bias", "antialias"):
            if not isinstance(getattr(self, name), bool):
                raise ValueError(f"the backbone's {name} must be true or false")
        if self.features % self.heads:
            raise ValueError(f"{self.heads} heads do not divide {self.features} features")
        per_block = self.features * (4 * self.features + (2 + self.swiglu) * self.hidden)
        if self.depth * per_block > _MAX_PARAMETERS:
            raise ValueError(f"the backbone has over {_MAX_PARAMETERS:,} parameters")
        if not _are_within([self.epsilon], 1e-30, 1):
            raise ValueError(f"the backbone's epsilon cannot be {self.epsilon!r}")
        in_range = _are_within(self.mean, 0, 1) and _are_within(self.std, 1e-3, 1)
        if not in_range or (len(self.mean), len(self.std)) not in ((1, 1), (3, 3)):
            raise ValueError(
                "the backbone's mean and std must be those of 1 or 3 colours, in images from 0 to 1"
            )

    @classmethod
    def from_options(cls, options: Mapping[str, Any] | None) -> Self:
        """Builds one from a network's option, in which any field may be left out."""
        return cls(**(options or {}))

    def to_options(self) -> dict[str, Any]:
        """Returns all its fields, as they would be read back from JSON."""
        return dataclasses.asdict(self) | {"mean": list(self.mean), "std": list(self.std)}


def _are_within(values: Any, low: float, high: float) -> bool:
    """Says whether `values` is a list or a tuple of numbers from `low` to `high`."""
    is_list = isinstance(values, list | tuple)
    return is_list and all(type(x) in (int, float) and low <= x <= high for x in values)


def _constant(module: nn.Module, layers: Layers, name: str, size: int, value: float) -> Any:
    """Declares a vector of parameters of `module` that all start at `value`, and returns it."""
    return module.variable("params", name, layers.full, size, value, np.float32).value


class Linear(Conv):
    """Maps tokens (..., C) to (..., features), in the dtype that `products.dense` gives."""

    features: int
    size: int = 1
    spacing: Spacing = Spacing()
    gain: float = 1
    bias: bool = True

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        """Multiplies `x` by the kernel, and adds any bias."""
        kernel = self.kernel(x.shape[-1], self.features).reshape(-1, self.features)
        y = products.dense(x, kernel, product_dtype(self.layers.dtype, train=self.layers.train))
        if not self.bias:
            return y
        return y + _constant(self, self.layers, "bias", self.features, 0).astype(y.dtype)


class PatchEmbedding(Conv):
    """Embeds the patches of grey films as those of standardised colour images.

    The kernel keeps its colours, so that pretrained weights fit. They are summed before use.
    """

    features: int
    spacing: Spacing = Spacing()
    gain: float = 1
    backbone: Backbone = Backbone()

    @nn.compact
    def __call__(self, films: jax.Array) -> jax.Array:
        """Maps `films` (N, H, W, 1) to float32 (N, H / size, W / size, features)."""
        mean, std = np.array([self.backbone.mean, self.backbone.std], np.float32)[..., None]
        kernel = self.kernel(len(mean), self.features) / std
        bias = _constant(self, self.layers, "bias", self.features, 0)
        patches = space_to_depth(films.astype(jnp.float32) - MID_GREY, self.size)
        y = patches @ kernel.sum(2).reshape(-1, self.features)
        return y + (bias + (kernel * (MID_GREY - mean)).sum((0, 1, 2)))


class LayerNorm(nn.Module):
    """Standardises each float32 token, and then scales and shifts it."""

    layers: Layers
    epsilon: float

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        """Returns float32 tokens of the same shape."""
        scale = _constant(self, self.layers, "scale", x.shape[-1], 1)
        bias = _constant(self, self.layers, "bias", x.shape[-1], 0)
        centred = x - x.mean(-1, keepdims=True)
        variance = jnp.square(centred).mean(-1, keepdims=True)
        return centred * lax.rsqrt(variance + self.epsilon) * scale + bias


class TransformerBlock(nn.Module):
    """Adds attention and then an MLP to tokens, each after a layer norm and with a layer scale.

    The tokens stay float32 whatever the products are, since each branch adds little to them.
    """

    layers: Layers
    backbone: Backbone

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        """Maps tokens (N, T, features) to others of the same shape."""
        for name, branch in (("attention", self._attention), ("mlp", self._mlp)):
            normed = LayerNorm(self.layers, self.backbone.epsilon, name=f"{name}_norm")(x)
            scale = _constant(self, self.layers, f"{name}_scale", x.shape[-1], _LAYER_SCALE)
            x += scale * branch(normed)
        return x

    @nn.nowrap
    def _attention(self, x: jax.Array) -> jax.Array:
        n, tokens, features = x.shape
        qkv = Linear(self.layers, 3 * features, bias=self.backbone.qkv_bias, name="qkv")(x)
        q, k, v = (y.reshape(n, tokens, self.backbone.heads, -1) for y in jnp.split(qkv, 3, -1))
        attended = products.attention(q, k, v).reshape(x.shape)
        return Linear(self.layers, features, name="attention_out")(attended)

    @nn.nowrap
    def _mlp(self, x: jax.Array) -> jax.Array:
        hidden, swiglu = self.backbone.hidden, self.backbone.swiglu
        y = Linear(self.layers, 2 * hidden if swiglu else hidden, name="mlp_in")(x)
        y = y.astype(jnp.float32)
        if swiglu:
            gates, values = jnp.split(y, 2, -1)
            y = nn.silu(gates) * values
        else:
            y = 0.5 * y * (1 + lax.erf(y / math.sqrt(2)))  # Flax's exact GELU takes a slower erfc.
        return Linear(self.layers, x.shape[-1], name="mlp_out")(y)


class VisionTransformer(nn.Module):
    """Maps grey films, from 0 to 1, to features of their patches."""

    layers: Layers
    backbone: Backbone

    @nn.compact
    def __call__(self, films: jax.Array, blocks: Sequence[int]) -> list[jax.Array]:
        """Returns the patches' tokens after each of `blocks`, through the final layer norm.

        Args:
            films: (N, H, W, 1), whose sides are multiples of the patch's.
            blocks: their numbers, counting from 1 and ascending.

        Returns:
            Float32 arrays (N, H / patch, W / patch, features).
        """
        backbone, features = self.backbone, self.backbone.features
        embed = PatchEmbedding(
            self.layers, features, backbone.patch, backbone=backbone, name="patches"
        )
        patches = embed(films)
        n, rows, columns, _ = patches.shape

        class_position, grid = jnp.split(self._embedding("positions", 1 + backbone.grid**2), [1])
        grid = grid.reshape(1, backbone.grid, backbone.grid, features)
        patches += resize_bicubic(grid, (rows, columns), antialias=backbone.antialias)
        prefix = self._embedding("class_token", 1) + class_position
        if backbone.registers:
            prefix = jnp.concatenate([prefix, self._embedding("registers", backbone.registers)])
        prefixes = jnp.broadcast_to(prefix, (n, *prefix.shape))
        x = jnp.concatenate([prefixes, patches.reshape(n, -1, features)], 1)

        norm = LayerNorm(self.layers, backbone.epsilon, name="norm")
        outputs = []
        for index in range(backbone.depth):
            x = TransformerBlock(self.layers, backbone, name=f"block_{index}")(x)
            if index + 1 in blocks:
                outputs.append(norm(x[:, len(prefix) :]).reshape(patches.shape))
        return outputs

    @nn.nowrap
    def _embedding(self, name: str, tokens: int) -> jax.Array:
        """Declares learned tokens, and returns them as (tokens, features).

        They are stored flat, so that optimisers neither decay nor orthogonalise them as kernels.
        """
        size = tokens * self.backbone.features

        def draw() -> Any:
            if self.layers.shapes_only:
                return jnp.zeros(size)
            if self.layers.seed is None:
                return _EMBEDDING_STD * jax.random.normal(self.make_rng("params"), (size,))
            rng = np.random.default_rng([self.layers.seed, *name.encode()])
            return rng.normal(0, _EMBEDDING_STD, size).astype(np.float32)

        return jnp.reshape(self.variable("params", name, draw).value, (tokens, -1))
