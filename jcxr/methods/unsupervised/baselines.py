"""The paper's two baselines, on a film of 256 pixels: a threshold, and then morphology."""

import numpy as np
from scipy import ndimage

from jcxr.imaging import filters, histograms
from jcxr.imaging.morphology import dilated, eroded, spanned
from jcxr.methods.unsupervised.stages import WHITE, Lungs, Sheet, two_lungs
from jcxr.methods.unsupervised.stages import otsu as otsu_threshold

SIDE = 256

_SOLID = 0.55  # As a share of white.
_OPENING, _CLOSING, _GROWTH = 2, 8, 2  # The reach of each square.


def otsu(image: np.ndarray, sheet: Sheet) -> Lungs:
    """Otsu's threshold of the body, in whose histogram pixels on slopes count for more."""
    smooth, body = _body(image, sheet)
    sheet["slopes"] = slopes = np.sqrt(np.hypot(*filters.gradient(image, 4)))
    level = otsu_threshold(smooth[body], slopes[body])
    return _tidy(body & (smooth < level), image, sheet, "Otsu's threshold")


def fcm(image: np.ndarray, sheet: Sheet) -> Lungs:
    """The two darker of the body's four fuzzy clusters."""
    smooth, body = _body(image, sheet)
    clusters = np.full(image.shape, 4, np.uint8)
    clusters[body] = histograms.fuzzy_clusters((WHITE * smooth[body]).astype(np.intp), 4)
    sheet["four clusters"] = clusters
    return _tidy(clusters < 2, image, sheet, "fuzzy c-means")


def _body(image: np.ndarray, sheet: Sheet) -> tuple[np.ndarray, np.ndarray]:
    smooth = ndimage.gaussian_filter(image, 1)
    sheet["body"] = body = spanned(smooth >= _SOLID * smooth.max())
    return smooth, body


def _tidy(dark: np.ndarray, image: np.ndarray, sheet: Sheet, stage: str) -> Lungs:
    """Skin is as dark as lung. It is told by its lying open to the side of the film."""
    sheet["dark"] = dark
    dark = dark & spanned(sheet["body"] & ~dark)
    sheet["opened"] = dark = dilated(eroded(dark, _OPENING), _OPENING)
    right, left = two_lungs(dark, image, _CLOSING, stage)
    return dilated(right, _GROWTH), dilated(left, _GROWTH)
