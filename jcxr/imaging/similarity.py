"""Measures how well a picture agrees with another one, or with a mask, whatever their sizes."""

import numpy as np
from scipy import ndimage

from jcxr.imaging.geometry import resize

_SIZE = 128


def shrink(image: np.ndarray) -> np.ndarray:
    """Resizes a picture or mask (H, W) to the float32 square on which it is compared."""
    return resize(np.ascontiguousarray(image, np.float32), (_SIZE, _SIZE))


def correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Correlates two pictures, from -1 to 1. A flat picture gives 0."""
    return _correlate(shrink(first), shrink(second))


def outline_correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Correlates the organ-sized features of two pictures, without their shading and borders."""

    def features(image: np.ndarray) -> np.ndarray:
        small = resize(shrink(image), (32, 32))
        return (ndimage.gaussian_filter(small, 1) - ndimage.gaussian_filter(small, 6))[3:-3, 3:-3]

    return _correlate(features(first), features(second))


def edge_agreement(image: np.ndarray, mask: np.ndarray) -> float:
    """Scores how consistently the picture gets darker, or brighter, across the mask's boundary.

    It sums the picture's gradient, with its strength levelled, along the boundary's normals, and
    divides by the root of the boundary's length. Lungs on their own film score about 10, and a
    mask in the wrong place seldom scores over 6.
    """
    slopes, normals = _gradient(shrink(image)), _gradient(shrink(mask))
    strength = np.hypot(*slopes)
    levelled = slopes / (strength + np.median(strength) + 1e-9)
    length = np.hypot(*normals).sum()
    return float(abs((levelled * normals).sum()) / np.sqrt(length)) if length else 0.0


def _gradient(image: np.ndarray) -> np.ndarray:
    return np.stack([ndimage.gaussian_filter(image, 1, order=order) for order in ((1, 0), (0, 1))])


def _correlate(first: np.ndarray, second: np.ndarray) -> float:
    first, second = first - first.mean(), second - second.mean()
    scale = float(np.linalg.norm(first)) * float(np.linalg.norm(second))
    return float((first * second).sum()) / scale if scale else 0.0
