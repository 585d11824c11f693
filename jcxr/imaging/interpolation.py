"""Builds the matrices that resample one axis of an image by linear interpolation.

A matrix (new, old) maps a line of `old` pixels to one of `new`. One for the rows and one for the
columns make bilinear resampling two matrix products. Coordinates are in pixels of the old line,
with the centre of pixel i at i.
"""

from typing import Any

import numpy as np


def triangle_kernel(distances: Any, width: float = 1) -> Any:
    """Returns max(1 - |distance| / width, 0), for a NumPy array or a JAX array, traced or not."""
    xp = distances.__array_namespace__()
    scaled = xp.abs(distances) if width == 1 else xp.abs(distances) / width
    return xp.maximum(1 - scaled, 0)


def sampling_weights(coordinates: np.ndarray, old: int, width: float = 1) -> np.ndarray:
    """Returns the weight of each pixel of a line in each sample of it.

    Args:
        coordinates: (new,), where the line is sampled.
        old: the number of pixels in the line.
        width: the distance in pixels at which a weight falls to zero. 1 is linear interpolation,
            and more also blurs.

    Returns:
        (new, old), not normalised: a row sums to 1 if `width` is 1 and its sample lies between the
        first and the last pixel's centres.
    """
    return triangle_kernel(coordinates[:, None] - np.arange(old), width)


def bilinear_weights(old: int, new: int, start: float = 0, stop: float = 1) -> np.ndarray:
    """Returns float64 weights (new, old) that resize a line, or a span of it, without antialiasing.

    Over the whole line this is PyTorch's `align_corners=False`.

    Args:
        old: the number of pixels before.
        new: the number of pixels after.
        start: where the new line begins, as a fraction of the old one's length.
        stop: where it ends. New pixels that lie past either end of the old line are zero.
    """
    fractions = start + (stop - start) * (np.arange(new) + 0.5) / new
    inside = (fractions > 0) & (fractions < 1)
    coordinates = np.clip(fractions * old - 0.5, 0, old - 1)
    return sampling_weights(coordinates, old) * inside[:, None]


def antialiased_weights(old: int, new: int, extent: float = 1) -> np.ndarray:
    """Returns float32 weights (new, old) that resize a line as Pillow's bilinear filter does.

    When shrinking, the kernel is as wide as the step between samples, so every old pixel counts.

    Args:
        old: the number of pixels before.
        new: the number of pixels after.
        extent: the new line's length over the old one's. Both start at the same point, and new
            pixels past the old line's end are sampled at its last pixel.
    """
    step = extent * old / new
    coordinates = np.minimum((np.arange(new) + 0.5) * step - 0.5, old - 1)
    weights = sampling_weights(coordinates, old, width=max(step, 1))
    return (weights / weights.sum(1, keepdims=True)).astype(np.float32)


def align_corners_weights(old: int, new: int) -> np.ndarray:
    """Returns float32 weights (new, old) that resize a line and keep its first and last pixels."""
    return sampling_weights(np.linspace(0, old - 1, new), old).astype(np.float32)
