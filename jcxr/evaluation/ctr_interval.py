"""Estimates how far a CTR may be off, from how well its four borders can be seen.

    uncertainty = scale * spread
    spread = sqrt(h1^2 + h2^2 + ctr^2 (c1^2 + c2^2) + floor^2)

h1, h2, c1 and c2 are the blurs of the heart's and the chest's borders in the probabilities, over
the chest's width. h1 and h2 also grow where the film itself shows no edge. A model's `scale` is
fitted so that nine references in ten lie within the uncertainty of its CTR.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jcxr.imaging.geometry import rotate_and_shift

COVERAGE = 0.9
MIN_REFERENCES = 20  # Fewer cannot place the ninth error in ten.

_FLOOR = 0.015  # Readers differ even where every border is sharp.
_HIDDEN = 0.028  # The spread of a heart's border that has no contrast at all.
_CLEAR_CONTRAST = 0.2  # Of that between the heart and the darkest lung. It adds no spread.
# In chest widths: how far short of the heart's outermost point a row may end, and where the greys
# are read on either side of the border.
_OUTERMOST = 0.11
_BAND = 0.008, 0.04


class Spread(NamedTuple):
    """Holds the spread of a CTR, and the border that adds most to it.

    Attributes:
        organ: "heart" or "chest".
        is_on_right: whether that border is on the picture's right.
    """

    value: float
    organ: str
    is_on_right: bool


def spread(
    image: np.ndarray, heart: np.ndarray, chest: np.ndarray, ctr: float, tilt: float = 0
) -> Spread:
    """Measures the spread of a `ctr` from the probabilities (S, S) of its two structures.

    Args:
        image: the film on the same grid, with bone bright.
        tilt: the degrees, clockwise, of the axis along which it was measured.
    """
    if tilt:
        image, heart, chest = (rotate_and_shift(x, degrees=tilt) for x in (image, heart, chest))
    heart_mask, chest_mask = (plane >= min(plane.max(), 0.5) for plane in (heart, chest))
    chest_width = int(np.ptp(np.flatnonzero(chest_mask.any(0)))) + 1
    darkest_lung = np.percentile(image[chest_mask], 10)
    full_contrast = max(float(np.median(image[heart_mask]) - darkest_lung), 1e-3)

    parts = []
    for step in (1, -1):
        heart_blur, chest_blur = (border_blur(x.max(0)[::step]) for x in (heart, chest))
        contrast = border_contrast(image[:, ::step], heart_mask[:, ::step], chest_width)
        hidden = _HIDDEN * np.clip(1 - contrast / full_contrast / _CLEAR_CONTRAST, 0, 1)
        parts.append(Spread(math.hypot(heart_blur / chest_width, hidden), "heart", step < 0))
        parts.append(Spread(ctr * chest_blur / chest_width, "chest", step < 0))
    return max(parts)._replace(value=math.hypot(_FLOOR, *(part.value for part in parts)))


def border_contrast(image: np.ndarray, heart: np.ndarray, chest_width: int) -> float:
    """Returns how much brighter `image` is just inside the heart's first border than outside it.

    It is the median over the rows in which the mask `heart` reaches nearly its furthest. Where
    fluid or consolidation lies against the heart, it is near zero (the silhouette sign), and a
    network draws a border that may be sharp, but is a guess.
    """
    rows = np.flatnonzero(heart.any(1))
    starts = heart[rows].argmax(1)
    is_outermost = starts <= starts.min() + _OUTERMOST * chest_width
    rows, starts = rows[is_outermost, None], starts[is_outermost, None]
    near, far = (round(share * chest_width) for share in _BAND)
    offsets = np.arange(max(near, 1), far + 2)
    inside, outside = (
        image[rows, np.clip(starts + sign * offsets, 0, image.shape[1] - 1)] for sign in (1, -1)
    )
    return float(np.median((inside - outside).mean(1)))


def border_blur(occupied: np.ndarray) -> float:
    """Returns how many columns wide a structure's first border is.

        blur = sum of F (1 - F)

    F is the probability that the structure has begun by a column. For a border whose place is
    normal, the blur is 0.56 standard deviations.

    Args:
        occupied: (W,), the probability that each column holds any of the structure.
    """
    begun = np.maximum.accumulate(occupied[: occupied.argmax() + 1])
    return float((begun * (1 - begun)).sum())


def fit_scale(errors: Sequence[float], spreads: Sequence[float]) -> float:
    """Returns the scale at which a new film's error is within its uncertainty, at `COVERAGE`.

    This is split conformal prediction: the ceil((n + 1) COVERAGE)-th smallest of n ratios.

    Args:
        errors: the absolute errors of at least `MIN_REFERENCES` films that trained nothing.
    """
    ratios = np.sort(np.divide(errors, spreads))
    return float(ratios[math.ceil((len(ratios) + 1) * COVERAGE) - 1])
