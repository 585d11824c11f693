"""Finds how wide a mask is, horizontally or along a tilted axis."""

import dataclasses
import math
from collections.abc import Iterator

import numpy as np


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
    def ends(self) -> np.ndarray:
        """Returns the places of both pixels along that axis, in whole pixels."""
        return np.rint(np.array([self.left, self.right]) @ self.axis)

    @property
    def width(self) -> int:
        """Returns the extent along that axis in pixels, with both ends included."""
        return int(np.ptp(self.ends)) + 1

    def pixel_mm(self, spacing_mm: tuple[float, float]) -> float:
        """Returns a pixel's length along that axis, from the spacing of rows and of columns."""
        return math.hypot(*self.axis * spacing_mm[::-1])


def span_of(mask: np.ndarray, tilt: float = 0) -> Span:
    """Finds the two ends of a boolean `mask` (H, W), which must not be empty, along an axis.

    Of the pixels in an upright mask's first or last column, it takes the median one.
    """
    if tilt:  # The outermost pixels are among the first and last of each row.
        rows = np.flatnonzero(mask.any(1))
        first, last = mask[rows].argmax(1), mask.shape[1] - 1 - mask[rows, ::-1].argmax(1)
        points = np.concatenate([np.c_[first, rows], np.c_[last, rows]])
        places = points @ _axis(tilt)
        (x0, y0), (x1, y1) = points[[places.argmin(), places.argmax()]].tolist()
        return Span((x0, y0), (x1, y1), tilt)

    def median_pixel(x: np.integer) -> tuple[int, int]:
        return int(x), int(np.median(np.flatnonzero(mask[:, x])))

    columns = np.flatnonzero(mask.any(0))
    return Span(median_pixel(columns[0]), median_pixel(columns[-1]))


def _axis(tilt: float) -> np.ndarray:
    return np.array([math.cos(math.radians(tilt)), math.sin(math.radians(tilt))])
