"""Measures the cardiothoracic ratio (CTR): the heart's width over the chest's inner width."""

import dataclasses
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from jcxr.evaluation.overlap import array_namespace
from jcxr.imaging.morphology import remove_small_components
from jcxr.imaging.structures import CHEST, Masks

ENLARGED = 0.5  # A heart counts as enlarged if its CTR on a PA film is above this.


@dataclasses.dataclass(frozen=True)
class Span:
    """Holds a structure's leftmost and rightmost pixels, each as (x, y), and unpacks into them.

    Attributes:
        tilt: the degrees, clockwise, of the axis along which they are the outermost.
    """

    left: tuple[int, int]
    right: tuple[int, int]
    tilt: float = 0

    def __iter__(self) -> Iterator[tuple[int, int]]:
        return iter((self.left, self.right))

    @property
    def axis(self) -> np.ndarray:
        """Returns the unit vector (x, y) of that axis."""
        return _axis(self.tilt)

    @property
    def width(self) -> int:
        """Returns the extent along that axis in pixels, with both ends included."""
        left, right = np.rint(np.array([self.left, self.right]) @ self.axis)
        return int(right - left) + 1

    def pixel_mm(self, spacing_mm: tuple[float, float]) -> float:
        """Returns a pixel's length along that axis, from the spacing of rows and of columns."""
        return math.hypot(*self.axis * spacing_mm[::-1])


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


def measure(
    masks: Masks, *, drop_small_components: bool = True, tilt: float = 0
) -> Measurement | None:
    """Measures the CTR that reports give, and finds the pixels that set it.

    The chest is both lungs together, with `CHEST` where `masks` have it, which reaches the ribs.

    Args:
        masks: boolean (H, W) NumPy masks by structure, with "lungs" for both lungs together.
        drop_small_components: whether small connected components are still to be removed.
        tilt: the degrees, clockwise, by which the chest is turned. Widths run along its own axis.

    Returns:
        None if the heart or either lung is missing or empty, or if `ratio` is NaN.
    """
    needed = ("heart", "lungs", "left_lung", "right_lung")
    if not can_measure(masks) or not all(masks[name].any() for name in needed if name in masks):
        return None

    def cleaned(name: str) -> np.ndarray:
        return remove_small_components(masks[name]) if drop_small_components else masks[name]

    heart = _span(cleaned("heart"), tilt)
    chest = _span(cleaned("lungs") | cleaned(CHEST) if CHEST in masks else cleaned("lungs"), tilt)
    ends = np.rint(np.array([[*heart], [*chest]]) @ _axis(tilt))
    places = np.arange(ends.min(), ends.max() + 1)
    value = ratio(*(np.isin(places, own) for own in ends))
    return None if np.isnan(value) else Measurement(float(value), heart, chest)


def _span(mask: np.ndarray, tilt: float) -> Span:
    """Finds the two ends of `mask` along an axis. Of a last column, it takes the median pixel."""
    if tilt:  # The outermost pixels are among the first and last of each row.
        rows = np.flatnonzero(mask.any(1))
        first, last = mask[rows].argmax(1), mask.shape[1] - 1 - mask[rows, ::-1].argmax(1)
        points = np.concatenate([np.c_[first, rows], np.c_[last, rows]])
        places = points @ _axis(tilt)
        (x0, y0), (x1, y1) = points[[places.argmin(), places.argmax()]].tolist()
        return Span((x0, y0), (x1, y1), tilt)

    def median_pixel(x: int) -> tuple[int, int]:
        return int(x), int(np.median(np.flatnonzero(mask[:, x])))

    left, right = _first_and_last(mask.any(0))
    return Span(median_pixel(left), median_pixel(right))


def _axis(tilt: float) -> np.ndarray:
    return np.array([math.cos(math.radians(tilt)), math.sin(math.radians(tilt))])


def _first_and_last(columns: Any) -> tuple[Any, Any]:
    """Returns the indices of the first and the last true entry of `columns` (W,)."""
    return columns.argmax(), len(columns) - 1 - columns[::-1].argmax()
