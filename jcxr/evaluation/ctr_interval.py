"""Estimates how far a CTR may be off, from how blurred its four borders are in the probabilities.

    uncertainty = scale * spread
    spread = sqrt(h1^2 + h2^2 + ctr^2 (c1^2 + c2^2) + floor^2)

h1, h2, c1 and c2 are the blurs of the heart's and the chest's borders, over the chest's width. A
model's `scale` is fitted so that nine references in ten lie within the uncertainty of its CTR.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jcxr.imaging.geometry import rotate_and_shift

COVERAGE = 0.9
MIN_REFERENCES = 20  # Fewer cannot place the ninth error in ten.

_FLOOR = 0.015  # Readers differ even where every border is sharp.


class Spread(NamedTuple):
    """Holds the spread of a CTR, and the border that adds most to it.

    Attributes:
        organ: "heart" or "chest".
        is_on_right: whether that border is on the picture's right.
    """

    value: float
    organ: str
    is_on_right: bool


def spread(heart: np.ndarray, chest: np.ndarray, ctr: float, tilt: float = 0) -> Spread:
    """Measures the spread of a `ctr` from the probabilities (S, S) of its two structures.

    Args:
        tilt: the degrees, clockwise, of the axis along which it was measured.
    """
    if tilt:
        heart, chest = (rotate_and_shift(plane, degrees=tilt) for plane in (heart, chest))
    columns = {"heart": heart.max(0), "chest": chest.max(0)}
    chest_width = np.ptp(np.flatnonzero(columns["chest"] >= min(columns["chest"].max(), 0.5))) + 1
    parts = [
        Spread(weight * border_blur(columns[organ][::step]) / chest_width, organ, step < 0)
        for organ, weight in (("heart", 1), ("chest", ctr))
        for step in (1, -1)
    ]
    return max(parts)._replace(value=math.hypot(_FLOOR, *(part.value for part in parts)))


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
