"""Measures the cardiothoracic ratio (CTR): the heart's width over that of both lungs together."""

from typing import Any, NamedTuple

import numpy as np

from jcxr.evaluation.overlap import array_namespace
from jcxr.imaging.morphology import remove_small_components
from jcxr.imaging.structures import Masks

ENLARGED = 0.5  # A heart counts as enlarged if its CTR on a PA film is above this.


class Span(NamedTuple):
    """Holds a structure's leftmost and rightmost pixels, each as (x, y)."""

    left: tuple[int, int]
    right: tuple[int, int]

    @property
    def width(self) -> int:
        """Returns the horizontal extent in pixels, with both ends included."""
        return self.right[0] - self.left[0] + 1


class Measurement(NamedTuple):
    """Holds a CTR and the two spans whose widths it divides."""

    ctr: float
    heart: Span
    chest: Span


def ratio(heart: Any, lungs: Any) -> Any:
    """Returns the CTR from the columns that each structure occupies, in NumPy or JAX.

        ctr = width of the heart / width of both lungs together  (Danzer, 1919)

    A width runs from the first occupied column to the last, with both included.

    Args:
        heart: bool (W,), true for each column that holds any of the heart.
        lungs: bool (W,), true for each column that holds any of either lung.

    Returns:
        A scalar. It is NaN unless the heart is narrower than the chest and there is lung on both
        sides of its centre.
    """
    heart_left, heart_right = _first_and_last(heart)
    chest_left, chest_right = _first_and_last(lungs)
    value = (heart_right - heart_left + 1) / (chest_right - chest_left + 1)
    centre = (heart_left + heart_right) / 2
    is_between_lungs = (chest_left < centre) & (centre < chest_right)
    valid = heart.any() & lungs.any() & (value < 1) & is_between_lungs
    return array_namespace(heart, lungs).where(valid, value, np.nan)


def can_measure(names: Masks | set[str]) -> bool:
    """Tells whether `names` include the two structures that a CTR needs."""
    return "heart" in names and "lungs" in names


def measure(masks: Masks, *, drop_small_components: bool = True) -> Measurement | None:
    """Measures the CTR that reports give, and finds the pixels that set it.

    Args:
        masks: boolean (H, W) NumPy masks by structure, with "lungs" for both lungs together.
        drop_small_components: whether small connected components are still to be removed.

    Returns:
        None if the heart or either lung is missing or empty, or if `ratio` is NaN.
    """
    sides = [masks[name] for name in ("left_lung", "right_lung") if name in masks]
    if not can_measure(masks) or not all(side.any() for side in sides):
        return None
    heart, lungs = masks["heart"], masks["lungs"]
    if drop_small_components:
        heart = remove_small_components(heart)
        lungs = remove_small_components(lungs)
    heart_columns = heart.any(0)
    lung_columns = lungs.any(0)
    value = ratio(heart_columns, lung_columns)
    if np.isnan(value):
        return None
    return Measurement(float(value), _span(heart, heart_columns), _span(lungs, lung_columns))


def _span(mask: np.ndarray, columns: Any) -> Span:
    """Finds the median pixel of `mask` in the first and the last of its occupied `columns`."""

    def median_pixel(x: int) -> tuple[int, int]:
        return int(x), int(np.median(np.flatnonzero(mask[:, x])))

    left, right = _first_and_last(columns)
    return Span(median_pixel(left), median_pixel(right))


def _first_and_last(columns: Any) -> tuple[Any, Any]:
    """Returns the indices of the first and the last true entry of `columns` (W,)."""
    return columns.argmax(), len(columns) - 1 - columns[::-1].argmax()
