"""Draws annotations as pixels, for every labelling tool alike. None is drawn as nothing.

Points are (x, y), with the picture's corner, not a pixel's centre, at the origin. Numbers that
describe no region raise `ValueError`.
"""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from pycocotools import mask as coco_masks
from skimage.draw import line as line_pixels

from jcxr.data.importers.items import Drawn, Shape
from jcxr.data.importers.labels import Labels
from jcxr.errors import InputError
from jcxr.imaging.structures import ANATOMY

_ELLIPSE_POINTS = 180


class Region(NamedTuple):
    """Holds an annotation's pixels. A mark is a point or a line, which encloses no area."""

    mask: np.ndarray
    is_mark: bool = False


def as_points(values: Any) -> np.ndarray:
    """Reads x, y, x, y and so on, or pairs of x and y, as an array (N, 2)."""
    try:
        numbers = np.asarray(values, float)
    except (TypeError, ValueError):
        raise ValueError("an outline is not a list of numbers, or of pairs of them") from None
    if not numbers.size or not np.isfinite(numbers).all():
        raise ValueError("an outline has no points, or one that is not a number")
    if numbers.size % 2 or numbers.shape[1:] not in ((), (2,), (1, 2)):
        raise ValueError(f"an outline's {numbers.size} numbers are not pairs of x and y")
    return numbers.reshape(-1, 2)


def polygon(points: np.ndarray, shape: Shape) -> Region:
    """Fills an outline. One that is too thin to hold a pixel is drawn as a line."""
    _check_place(points, shape)
    if len(points) > 2:
        encoded = coco_masks.frPyObjects([points.ravel().tolist()], *shape)
        mask = coco_masks.decode(encoded[0]) > 0
        if mask.any():
            return Region(mask)
    return line(points, shape)


def box(corners: np.ndarray, shape: Shape, angle: float = 0) -> Region:
    """Fills the box between two opposite corners, turned clockwise by `angle` in radians."""
    (left, top), (right, bottom) = corners
    points = np.array([[left, top], [right, top], [right, bottom], [left, bottom]])
    centre = corners.mean(0)
    return polygon(centre + _turned(points - centre, angle) if angle else points, shape)


def ellipse(centre: np.ndarray, radii: np.ndarray, shape: Shape, angle: float = 0) -> Region:
    """Fills an ellipse with `radii` along x and y, turned clockwise by `angle` in radians."""
    steps = np.linspace(0, 2 * np.pi, _ELLIPSE_POINTS, endpoint=False)
    rim = radii * np.column_stack([np.cos(steps), np.sin(steps)])
    return polygon(centre + _turned(rim, angle), shape)


def line(points: np.ndarray, shape: Shape) -> Region:
    """Draws a line one pixel wide through `points`."""
    _check_place(points, shape)
    cells = _cells(points, shape)
    strokes = [line_pixels(*start, *stop) for start, stop in itertools.pairwise(cells)]
    return _mark(np.concatenate([cells, *map(np.transpose, strokes)]), shape)


def dots(points: np.ndarray, shape: Shape) -> Region:
    """Marks the pixel under each of `points`."""
    _check_place(points, shape)
    return _mark(_cells(points, shape), shape)


def patch(mask: np.ndarray, left: int, top: int, shape: Shape) -> Region:
    """Places a small `mask` on the film. What lies past the film's edge is cut off."""
    if not mask.any():
        return Region(np.zeros(shape, bool))
    return Region(_scatter(np.argwhere(mask) + np.array([top, left]), shape))


def from_runs(runs: Sequence[Any], pixels: int) -> np.ndarray:
    """Expands the lengths of runs, unmarked and marked in turn, to a row of `pixels` booleans."""
    if not all(isinstance(run, int | float) and run >= 0 and run % 1 == 0 for run in runs):
        raise ValueError("a run length is negative, or is not a whole number")
    if sum(runs) != pixels:
        raise ValueError(f"run lengths cover {sum(runs):,} pixels, and should cover {pixels:,}")
    return np.repeat(np.arange(len(runs)) % 2 == 1, np.asarray(runs, int))


def combine(
    film: str,
    regions: Iterable[tuple[str, Region]],
    labels: Labels,
    notes: list[str],
    *,
    layered: bool = False,
) -> Drawn:
    """Joins one film's regions by label, and adds to `notes` if there are marks among them.

    If the regions are `layered`, from back to front, one that the tool calls background cuts a
    hole in those behind it.
    """
    masks: dict[str, np.ndarray] = {}
    organ_marks, marks = [], 0
    for label, region in regions:
        structure = labels.structure(label)
        if structure in ANATOMY and region.is_mark:
            organ_marks.append((label, region.mask))
        elif structure:
            masks[label] = masks.get(label, False) | region.mask
            marks += region.is_mark
        elif layered and labels.is_background(label):
            masks = {name: _cut(name, mask, region.mask) for name, mask in masks.items()}
    # A stray pixel would widen the heart or the chest, and so change the CTR.
    for label, mask in organ_marks:
        if label not in masks or (mask & ~masks[label]).any():
            raise InputError(
                f"Its {labels.structure(label)} is marked by a point or a line, which has no area. "
                "Outline it with a polygon, or remove the mark."
            )
    if marks:
        notes.append(f"{film}: its points and lines ({marks}) are drawn one pixel wide.")
    return masks.items()


def _cut(label: str, mask: np.ndarray, hole: np.ndarray) -> np.ndarray:
    rest = mask & ~hole
    if mask.any() and not rest.any():
        raise InputError(f"A background region hides all of its {label}. Move that one behind it.")
    return rest


def _turned(offsets: np.ndarray, angle: float) -> np.ndarray:
    cos, sin = np.cos(angle), np.sin(angle)
    return offsets @ np.array([[cos, sin], [-sin, cos]])


def _check_place(points: np.ndarray, shape: Shape) -> None:
    if not (np.abs(points) < 2 * max(shape)).all():
        raise InputError("An outline lies far outside it. Give the pictures that were annotated.")
    if (np.abs(points) < 1.1).all() and (len(points) > 1 or (points % 1).any()):
        raise InputError(
            "A region's coordinates run from 0 to 1, as fractions of the picture. Export pixels."
        )


def _cells(points: np.ndarray, shape: Shape) -> np.ndarray:
    """Finds the row and column of each point. One on the film's far edge is in its last pixel."""
    places = points[:, ::-1]
    return np.floor(places).astype(int) - (places == shape)


def _mark(cells: np.ndarray, shape: Shape) -> Region:
    return Region(_scatter(cells, shape), is_mark=True)


def _scatter(cells: np.ndarray, shape: Shape) -> np.ndarray:
    inside = cells[((cells >= 0) & (cells < shape)).all(1)]
    if not inside.size:
        raise InputError("A region lies wholly outside it. Give the pictures that were annotated.")
    mask = np.zeros(shape, bool)
    mask[inside[:, 0], inside[:, 1]] = True
    return mask
