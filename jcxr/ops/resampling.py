"""Resizes, averages and blurs feature maps (N, H, W, C), with no gather or scatter."""

import jax
import jax.numpy as jnp
import numpy as np

from jcxr.imaging.interpolation import antialiased_weights, bilinear_weights
from jcxr.ops.layout import space_to_depth

_GAUSSIAN_MAX_STDS = 6  # Further out, the weights stay at their value here and never underflow.


def average_pool(x: jax.Array) -> jax.Array:
    """Averages each 2x2 block of `x`, whose sides are even."""
    corners = jnp.split(space_to_depth(x, 2), 4, axis=-1)
    return sum(corners, start=jnp.zeros((), x.dtype)) / 4


def adaptive_average_pool(x: jax.Array, cells: int) -> jax.Array:
    """Averages `x` over a grid of `cells` x `cells`, as PyTorch's `AdaptiveAvgPool2d` does.

    A pixel that straddles two cells counts wholly in both.
    """

    def weights(side: int) -> np.ndarray:
        cell, pixel = np.ogrid[:cells, :side]
        overlaps = ((pixel + 1) * cells > cell * side) & (pixel * cells < (cell + 1) * side)
        return overlaps / overlaps.sum(1, keepdims=True)

    _, height, width, _ = x.shape
    return _resample(x, weights(height), weights(width))


@jax.custom_vjp
def upsample_nearest(x: jax.Array) -> jax.Array:
    """Doubles both sides of `x` by repeating each pixel."""
    n, h, w, c = x.shape
    return jnp.broadcast_to(x[:, :, None, :, None], (n, h, 2, w, 2, c)).reshape(n, 2 * h, 2 * w, c)


def _upsample_forward(x: jax.Array) -> tuple[jax.Array, None]:
    return upsample_nearest(x), None


def _upsample_backward(_: None, grad_output: jax.Array) -> tuple[jax.Array]:
    return (4 * average_pool(grad_output),)


upsample_nearest.defvjp(_upsample_forward, _upsample_backward)


def upsample_bilinear(x: jax.Array, factor: int) -> jax.Array:
    """Multiplies both sides of `x` by `factor`, with bilinear interpolation."""
    if factor == 1:
        return x
    _, height, width, _ = x.shape
    return resize_bilinear(x, (height * factor, width * factor))


def resize_bilinear(x: jax.Array, size: tuple[int, ...]) -> jax.Array:
    """Resizes `x` to `size` (H, W), with bilinear interpolation and no antialiasing."""
    _, height, width, _ = x.shape
    return _resample(x, bilinear_weights(height, size[0]), bilinear_weights(width, size[1]))


def resize_antialiased(
    x: jax.Array, size: tuple[int, ...], extent: tuple[float, ...] = (1, 1)
) -> jax.Array:
    """Resizes `x` to `size` (H, W), with antialiased bilinear interpolation.

    Args:
        x: (N, H, W, C).
        size: the result's height and width, in pixels.
        extent: the height and width that the result covers, as multiples of those that `x` covers,
            from the same top left corner. Beyond `x`, its edge is continued.
    """
    _, height, width, _ = x.shape
    row_weights = antialiased_weights(height, size[0], extent[0])
    column_weights = antialiased_weights(width, size[1], extent[1])
    return jnp.einsum("nhwc,ih,jw->nijc", x, row_weights, column_weights)


def resize_bicubic(x: jax.Array, size: tuple[int, ...], *, antialias: bool) -> jax.Array:
    """Resizes `x` to `size` (H, W), as PyTorch's bicubic `interpolate` does."""
    _, height, width, _ = x.shape
    if (height, width) == size:
        return x
    rows = _bicubic_weights(height, size[0], antialias)
    columns = _bicubic_weights(width, size[1], antialias)
    return _resample(x, rows, columns)


def _bicubic_weights(old: int, new: int, antialias: bool) -> np.ndarray:
    """Returns the weights (new, old) of Keys's cubic convolution.

    With antialiasing it is Pillow's: a = -0.5, the kernel widens when shrinking, and taps beyond
    the line are dropped. Without, a = -0.75, and they repeat the line's ends.
    """
    a, width = (-0.5, max(old / new, 1)) if antialias else (-0.75, 1)
    taps = np.arange(old) if antialias else np.arange(-2, old + 2)
    coordinates = (np.arange(new) + 0.5) * old / new - 0.5
    d = np.abs(coordinates[:, None] - taps) / width
    near = ((a + 2) * d - (a + 3)) * d**2 + 1
    far = a * (((d - 5) * d + 8) * d - 4)
    weights = np.select([d < 1, d < 2], [near, far]) @ np.eye(old)[taps.clip(0, old - 1)]
    return weights / weights.sum(1, keepdims=True)


def gaussian_blur(images: jax.Array, relative_std: float) -> jax.Array:
    """Blurs `images` (N, H, W) with a Gaussian whose std is `relative_std` times each side.

    The weights are normalised over the image, so a flat image stays flat up to its edges.
    """

    def weights(side: int) -> np.ndarray:
        coordinates = np.arange(side, dtype=np.float32) / side
        stds = np.abs(coordinates - coordinates[:, None]) / relative_std
        gaussian = np.exp(-0.5 * np.minimum(stds, _GAUSSIAN_MAX_STDS) ** 2)
        return gaussian / gaussian.sum(0)

    _, height, width = images.shape
    return jnp.einsum("nhw,hi,wj->nij", images, weights(height), weights(width))


def _resample(x: jax.Array, row_weights: np.ndarray, column_weights: np.ndarray) -> jax.Array:
    """Resamples `x` by two matrix products, with weights (new, old) for each axis."""
    n, h, w, c = x.shape
    rows = row_weights.astype(x.dtype)
    columns = column_weights.astype(x.dtype)
    x = jnp.broadcast_to(columns, (n * h, *columns.shape)) @ x.reshape(n * h, w, c)
    x = jnp.broadcast_to(rows, (n, *rows.shape)) @ x.reshape(n, h, -1)
    return x.reshape(n, len(rows), len(columns), c)
