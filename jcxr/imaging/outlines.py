"""Converts between masks and closed outlines.

An outline is an array of points, each the complex number x + iy. Whatever its size in pixels, a
picture runs from 0 at its top left corner to 1 + i at its bottom right.
"""

from collections.abc import Sequence

import numpy as np

from jcxr.imaging.geometry import coverage
from jcxr.imaging.morphology import MIN_COMPONENT_FRACTION

# Larger masks are traced at this size. Their antialiased edges keep the outline's position.
_MAX_TRACED_SIDE = 512


def trace(mask: np.ndarray, points: int) -> list[np.ndarray]:
    """Traces the outline of each connected component of a mask, without holes or small components.

    Args:
        mask: (H, W), boolean.
        points: the number of evenly spaced points on each outline.

    Returns:
        Clockwise outlines, in order from the picture's left.
    """
    from skimage.measure import find_contours  # Models without shapes need not wait for it.

    height, width = (min(side, _MAX_TRACED_SIDE) for side in mask.shape)
    padded = np.pad(coverage(mask, (height, width)), 1)  # So that every contour closes.
    contours = [
        (contour[:, 1] - 0.5) / width + 1j * (contour[:, 0] - 0.5) / height
        for contour in find_contours(padded, 127.5)
    ]
    areas = [_signed_area(contour) for contour in contours]
    min_area = MIN_COMPONENT_FRACTION * max(areas, default=0)
    outlines = [
        resample(contour, points)
        for contour, area in zip(contours, areas, strict=True)
        if area >= min_area
    ]
    return sorted(outlines, key=lambda outline: outline.real.mean())


def normals(outline: np.ndarray) -> np.ndarray:
    """Returns the unit normal at each point, which points outwards if the outline is clockwise."""
    tangents = np.roll(outline, -1) - np.roll(outline, 1)
    return -1j * tangents / np.maximum(np.abs(tangents), 1e-12)


def fill(outlines: Sequence[np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
    """Returns the mask of the pixels whose centres lie within any of the clockwise `outlines`.

    Along each row, the winding number rises by 1 where an edge crosses upwards, and falls by 1
    where one crosses downwards. The mask is where it is positive.
    """
    height, width = shape
    row_y = (np.arange(height) + 0.5) / height
    winding_steps = np.zeros((height, width + 1), np.int8)
    for starts in outlines:
        ends = np.roll(starts, -1)
        crosses = (starts.imag <= row_y[:, None]) != (ends.imag <= row_y[:, None])
        rows, edges = np.nonzero(crosses)
        start = starts[edges]
        step = (ends - starts)[edges]
        x = start.real + step.real * (row_y[rows] - start.imag) / step.imag
        columns = np.ceil(x * width - 0.5).clip(0, width).astype(int)
        np.add.at(winding_steps, (rows, columns), np.where(step.imag < 0, 1, -1))
    return winding_steps[:, :-1].cumsum(1, dtype=np.int8) > 0


def resample(contour: np.ndarray, points: int) -> np.ndarray:
    """Returns `points` evenly spaced points along a `contour` whose last point is its first."""
    arc_lengths = np.r_[0, np.abs(np.diff(contour)).cumsum()]
    wanted_lengths = np.linspace(0, arc_lengths[-1], points, endpoint=False)
    return np.interp(wanted_lengths, arc_lengths, contour)


def convex_hull(mask: np.ndarray) -> np.ndarray:
    """Returns the filled convex hull of a mask that is not empty.

    For speed, only the corners of the first and the last pixel of each row are considered.
    """
    from scipy.spatial import ConvexHull  # Only one method need wait for it.

    height, width = mask.shape
    rows = np.flatnonzero(mask.any(1))
    lefts = mask[rows].argmax(1)
    rights = width - mask[rows, ::-1].argmax(1)
    corners = np.concatenate(
        [np.c_[x / width, y / height] for x in (lefts, rights) for y in (rows, rows + 1)]
    )
    outline = corners[ConvexHull(corners).vertices] @ [1, 1j]
    return fill([outline], mask.shape)


def _signed_area(contour: np.ndarray) -> float:
    """Returns the area of a closed contour by the shoelace formula. A hole's is negative."""
    return (contour[:-1].conj() * contour[1:]).imag.sum() / 2
