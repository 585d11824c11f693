"""Closed outlines. A point is the complex number x + iy, and a picture runs from 0 to 1 + i."""

from collections.abc import Sequence

import numpy as np

from jcxr.imaging.geometry import coverage
from jcxr.imaging.morphology import SPECK

_GRID = (
    512  # Larger masks are traced at this size, where their grey edges keep the outline's place.
)


def trace(mask: np.ndarray, points: int) -> list[np.ndarray]:
    """Evenly spaced points, clockwise, around each piece of `mask` but specks, from the left."""
    from skimage.measure import find_contours  # Models without shapes need not wait for it.

    height, width = shape = tuple(min(side, _GRID) for side in mask.shape)
    found = find_contours(np.pad(coverage(mask, shape), 1), 127.5)
    lines = [(c[:, 1] - 0.5) / width + 1j * (c[:, 0] - 0.5) / height for c in found]
    areas = [(line[:-1].conj() * line[1:]).imag.sum() for line in lines]  # A hole's is negative.
    kept = [line for line, area in zip(lines, areas, strict=True) if area >= SPECK * max(areas)]
    return sorted((spread(line, points) for line in kept), key=lambda line: line.real.mean())


def normals(outline: np.ndarray) -> np.ndarray:
    """Of unit length, and pointing out of a clockwise outline."""
    along = np.roll(outline, -1) - np.roll(outline, 1)
    return -1j * along / np.maximum(np.abs(along), 1e-12)


def fill(outlines: Sequence[np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
    """The pixels whose centres lie within any of the clockwise `outlines`."""
    height, width = shape
    crossings, centres = np.zeros((height, width + 1), np.int8), (np.arange(height) + 0.5) / height
    for a in outlines:
        b = np.roll(a, -1)
        rows, edges = np.nonzero((a.imag <= centres[:, None]) != (b.imag <= centres[:, None]))
        start, step = a[edges], (b - a)[edges]
        x = start.real + step.real * (centres[rows] - start.imag) / step.imag
        columns = np.ceil(x * width - 0.5).clip(0, width).astype(int)
        np.add.at(crossings, (rows, columns), np.where(step.imag < 0, 1, -1))
    return crossings[:, :-1].cumsum(1, dtype=np.int8) > 0


def spread(closed: np.ndarray, points: int) -> np.ndarray:
    """Evenly spaced points on a line whose last point is its first."""
    lengths = np.r_[0, np.abs(np.diff(closed)).cumsum()]
    return np.interp(np.linspace(0, lengths[-1], points, endpoint=False), lengths, closed)


def hull(mask: np.ndarray) -> np.ndarray:
    """The convex hull of a mask that is not empty, from the ends of its rows alone."""
    from scipy.spatial import ConvexHull  # Only one method need wait for it.

    (height, width), rows = mask.shape, np.flatnonzero(mask.any(1))
    ends = mask[rows].argmax(1), width - mask[rows, ::-1].argmax(1)
    corners = np.concatenate([np.c_[x / width, y / height] for x in ends for y in (rows, rows + 1)])
    return fill([corners[ConvexHull(corners).vertices] @ [1, 1j]], mask.shape)
