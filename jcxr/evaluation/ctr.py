"""Measures the cardiothoracic ratio (CTR): the heart's width over the chest's inner width."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from jcxr.evaluation.overlap import array_namespace
from jcxr.imaging.morphology import remove_small_components
from jcxr.imaging.spans import Span, span_of
from jcxr.imaging.structures import CHEST, Masks
from jcxr.io.views import is_pa_or_unstated

ENLARGED = 0.5  # A heart counts as enlarged if its CTR on a PA film is above this.
_MIN_CHEST_SHARE = 0.95  # Of the lungs' width. A narrower mask of the chest has missed a part.


class Measurement(NamedTuple):
    """Holds a CTR and the two spans whose widths it divides."""

    ctr: float
    heart: Span
    chest: Span


def is_enlarged(ctr: float, view: str) -> bool | None:
    """Says whether a heart is enlarged. It is None if a view other than PA is stated."""
    return ctr > ENLARGED if is_pa_or_unstated(view) else None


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


def measure(
    masks: Masks, *, drop_small_components: bool = True, tilt: float = 0
) -> Measurement | None:
    """Measures the CTR that reports give, and finds the pixels that set it.

    The chest is `CHEST`, which reaches the ribs, where `masks` have a whole one. Otherwise it is
    both lungs together.

    Args:
        masks: boolean (H, W) NumPy masks by structure, with "lungs" for both lungs together.
        drop_small_components: whether small connected components are still to be removed.
        tilt: the degrees, clockwise, by which the chest is turned. Widths run along its own axis.

    Returns:
        None if the heart or either lung is missing or empty, or if `ratio` is NaN.
    """
    return of_spans(spans(masks, drop_small_components=drop_small_components, tilt=tilt))


def spans(masks: Masks, *, drop_small_components: bool = True, tilt: float = 0) -> dict[str, Span]:
    """Finds the widths of the "heart" and the "chest", if `masks` give them. See `measure`."""

    def cleaned(name: str) -> np.ndarray:
        return remove_small_components(masks[name]) if drop_small_components else masks[name]

    found = {}
    if "heart" in masks and masks["heart"].any():
        found["heart"] = span_of(cleaned("heart"), tilt)
    lungs = [masks[name] for name in ("lungs", "left_lung", "right_lung") if name in masks]
    if "lungs" in masks and all(mask.any() for mask in lungs):
        found["chest"] = span_of(cleaned("lungs"), tilt)
        if CHEST in masks and masks[CHEST].any():
            between_ribs = span_of(cleaned(CHEST), tilt)
            if between_ribs.width >= _MIN_CHEST_SHARE * found["chest"].width:
                found["chest"] = between_ribs
    return found


def of_spans(found: Mapping[str, Span]) -> Measurement | None:
    """Returns the CTR of two `spans`, or None if either is missing or their `ratio` is NaN."""
    if len(found) < 2:
        return None
    heart, chest = found["heart"], found["chest"]
    ends = np.array([heart.ends, chest.ends])
    places = np.arange(ends.min(), ends.max() + 1)
    value = ratio(*(np.isin(places, own) for own in ends))
    return None if np.isnan(value) else Measurement(float(value), heart, chest)


def _first_and_last(columns: Any) -> tuple[Any, Any]:
    """Returns the indices of the first and the last true entry of `columns` (W,)."""
    return columns.argmax(), len(columns) - 1 - columns[::-1].argmax()
