"""Measures how well a picture agrees with another one, or with a mask, whatever their sizes."""

import numpy as np
from scipy import ndimage

from jcxr.imaging.geometry import resize

_SIZE = 128  # The side of the square on which pictures are compared.


def shrink(image: np.ndarray) -> np.ndarray:
    """Resizes a picture or mask (H, W) to the float32 square on which it is compared."""
    return resize(np.ascontiguousarray(image, np.float32), (_SIZE, _SIZE))


def correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Correlates two pictures, from -1 to 1. A flat picture gives 0."""
    return _correlate(shrink(first), shrink(second))


def band_pass_correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Correlates the organ-sized features of two pictures, without their shading and borders."""

    def band_pass(image: np.ndarray) -> np.ndarray:
        small = resize(shrink(image), (32, 32))
        features = ndimage.gaussian_filter(small, 1) - ndimage.gaussian_filter(small, 6)
        return features[3:-3, 3:-3]

    return _correlate(band_pass(first), band_pass(second))


def edge_agreement(image: np.ndarray, mask: np.ndarray) -> float:
    """Scores how consistently the picture gets darker, or brighter, across the mask's boundary.

    It sums the picture's gradient, with its magnitude normalised, along the boundary's normals,
    and divides by the root of the boundary's length. Lungs on their own film score about 10, and
    a mask in the wrong place seldom scores over 6.
    """
    gradient = _gradient(shrink(image))
    magnitude = np.hypot(*gradient)
    normalised = gradient / (magnitude + np.median(magnitude) + 1e-9)
    normals = _gradient(shrink(mask))
    boundary_length = np.hypot(*normals).sum()
    if not boundary_length:
        return 0.0
    return float(abs((normalised * normals).sum()) / np.sqrt(boundary_length))


def _gradient(image: np.ndarray) -> np.ndarray:
    """Returns the Gaussian derivatives along y and x, as (2, H, W)."""
    return np.stack([ndimage.gaussian_filter(image, 1, order=order) for order in ((1, 0), (0, 1))])


def _correlate(first: np.ndarray, second: np.ndarray) -> float:
    """Returns Pearson's correlation of two arrays of one shape, or 0 if either is flat."""
    first = first - first.mean()
    second = second - second.mean()
    scale = float(np.linalg.norm(first)) * float(np.linalg.norm(second))
    return float((first * second).sum()) / scale if scale else 0.0
