"""Finds lungs by the paper's two baselines: a threshold of the body, and then morphology."""

import numpy as np
from scipy import ndimage

from jcxr.imaging import filters, histograms
from jcxr.imaging.morphology import dilate, erode, fill_rows
from jcxr.methods.unsupervised.stages import WHITE, Lungs, StageSheet, otsu_threshold, select_lungs

SIDE = 256  # The side in pixels of the square film that both take.

_BODY_WALL_GREY = 0.55  # The least, as a fraction of the brightest pixel.
_CLUSTERS = 4
_LUNG_CLUSTERS = 2  # How many of the darkest clusters are lung.
_OPENING_RADIUS = 2
_CLOSING_RADIUS = 8
_DILATION_RADIUS = 2


def otsu(image: np.ndarray, sheet: StageSheet) -> Lungs:
    """Finds the lungs as the part of the body that is darker than Otsu's threshold.

    In the histogram, a pixel counts by the square root of its gradient's magnitude.
    """
    smooth = ndimage.gaussian_filter(image, 1)
    body = _find_body(smooth)
    sheet["body"] = body
    weights = np.sqrt(np.hypot(*filters.gradient(image, 4)))
    sheet["slopes"] = weights
    threshold = otsu_threshold(smooth[body], weights[body])
    dark = body & (smooth < threshold)
    return _lungs_from_dark(dark, body, image, sheet, stage="Otsu's threshold")


def fcm(image: np.ndarray, sheet: StageSheet) -> Lungs:
    """Finds the lungs as the two darker of the body's four fuzzy c-means clusters."""
    smooth = ndimage.gaussian_filter(image, 1)
    body = _find_body(smooth)
    sheet["body"] = body
    levels = (WHITE * smooth[body]).astype(np.intp)
    clusters = np.full(image.shape, _CLUSTERS, np.uint8)  # The background has a label of its own.
    clusters[body] = histograms.fuzzy_clusters(levels, _CLUSTERS)
    sheet["four clusters"] = clusters
    dark = clusters < _LUNG_CLUSTERS
    return _lungs_from_dark(dark, body, image, sheet, stage="fuzzy c-means")


def _find_body(smooth: np.ndarray) -> np.ndarray:
    """Returns the mask of each row from its first bright pixel to its last."""
    return fill_rows(smooth >= _BODY_WALL_GREY * smooth.max())


def _lungs_from_dark(
    dark: np.ndarray, body: np.ndarray, image: np.ndarray, sheet: StageSheet, *, stage: str
) -> Lungs:
    """Removes the skin from the body's dark pixels, opens them, and picks and widens each lung.

    Skin is as dark as lung, but has no brighter tissue between it and the side of the film.
    """
    sheet["dark"] = dark
    enclosed = dark & fill_rows(body & ~dark)
    opened = dilate(erode(enclosed, _OPENING_RADIUS), _OPENING_RADIUS)
    sheet["opened"] = opened
    right, left = select_lungs(opened, image, closing_radius=_CLOSING_RADIUS, stage=stage)
    return dilate(right, _DILATION_RADIUS), dilate(left, _DILATION_RADIUS)
