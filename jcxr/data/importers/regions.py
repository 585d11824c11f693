"""Rasterises the polygons, boxes, ellipses, lines and points of every labelling tool alike.

Points are (x, y) in pixels, with the picture's corner, not a pixel's centre, at the origin.
`shape` is always the film's (H, W). No annotation vanishes in silence: numbers that describe no
region raise `ValueError`, and a region that does not lie on the film raises `InputError`.
"""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from pycocotools import mask as coco_masks
from skimage.draw import line as line_pixels

from jcxr.data.importers.items import LabelledMasks, Shape
from jcxr.data.importers.labels import LabelMapping
from jcxr.errors import InputError
from jcxr.imaging.structures import ANATOMY

_ELLIPSE_VERTICES = 180


class RasterRegion(NamedTuple):
    """Holds the pixels of one annotation.

    Attributes:
        mask: (H, W) bool.
        is_point_or_line: whether the annotation encloses no area, and is drawn one pixel wide.
    """

    mask: np.ndarray
    is_point_or_line: bool = False


def as_points(values: Any) -> np.ndarray:
    """Reads x, y, x, y and so on, or pairs of x and y, as a float array (N, 2)."""
    try:
        numbers = np.asarray(values, float)
    except (TypeError, ValueError):
        raise ValueError("an outline is not a list of numbers, or of pairs of them") from None
    if not numbers.size or not np.isfinite(numbers).all():
        raise ValueError("an outline has no points, or one that is not a number")
    if numbers.size % 2 or numbers.shape[1:] not in ((), (2,), (1, 2)):
        raise ValueError(f"an outline's {numbers.size} numbers are not pairs of x and y")
    return numbers.reshape(-1, 2)


def polygon(points: np.ndarray, shape: Shape) -> RasterRegion:
    """Fills the polygon with `points` (N, 2), or draws a line if it is too thin to hold a pixel."""
    _check_coordinates(points, shape)
    if len(points) > 2:
        height, width = shape
        encoded = coco_masks.frPyObjects([points.ravel().tolist()], height, width)
        mask = coco_masks.decode(encoded[0]) > 0
        if mask.any():
            return RasterRegion(mask)
    return line(points, shape)


def box(corners: np.ndarray, shape: Shape, angle: float = 0) -> RasterRegion:
    """Fills the box between opposite `corners` (2, 2), rotated clockwise by `angle` in radians."""
    (left, top), (right, bottom) = corners
    points = np.array([[left, top], [right, top], [right, bottom], [left, bottom]])
    if angle:
        centre = corners.mean(0)
        points = centre + _rotate(points - centre, angle)
    return polygon(points, shape)


def ellipse(centre: np.ndarray, radii: np.ndarray, shape: Shape, angle: float = 0) -> RasterRegion:
    """Fills an ellipse with `radii` along x and y, rotated clockwise by `angle` in radians."""
    phases = np.linspace(0, 2 * np.pi, _ELLIPSE_VERTICES, endpoint=False)
    offsets = radii * np.column_stack([np.cos(phases), np.sin(phases)])
    return polygon(centre + _rotate(offsets, angle), shape)


def line(points: np.ndarray, shape: Shape) -> RasterRegion:
    """Draws a line one pixel wide through `points` (N, 2)."""
    _check_coordinates(points, shape)
    vertices = _pixel_indices(points, shape)
    indices = [vertices]
    for start, stop in itertools.pairwise(vertices):
        rows, columns = line_pixels(start[0], start[1], stop[0], stop[1])
        indices.append(np.column_stack([rows, columns]))
    return RasterRegion(_mask_from_indices(np.concatenate(indices), shape), is_point_or_line=True)


def dots(points: np.ndarray, shape: Shape) -> RasterRegion:
    """Marks the pixel under each of `points` (N, 2)."""
    _check_coordinates(points, shape)
    mask = _mask_from_indices(_pixel_indices(points, shape), shape)
    return RasterRegion(mask, is_point_or_line=True)


def patch(mask: np.ndarray, left: int, top: int, shape: Shape) -> RasterRegion:
    """Pastes a small `mask` at column `left` and row `top`, cut off at the film's edge."""
    if not mask.any():
        return RasterRegion(np.zeros(shape, bool))
    return RasterRegion(_mask_from_indices(np.argwhere(mask) + np.array([top, left]), shape))


def decode_run_lengths(runs: Sequence[Any], num_pixels: int) -> np.ndarray:
    """Expands run lengths, of background and foreground in turn, to a flat boolean mask.

    Raises:
        ValueError: unless they are whole numbers, none negative, that add up to `num_pixels`.
    """
    if not all(isinstance(run, int | float) and run >= 0 and run % 1 == 0 for run in runs):
        raise ValueError("a run length is negative, or is not a whole number")
    if sum(runs) != num_pixels:
        raise ValueError(f"run lengths cover {sum(runs):,} pixels, and should cover {num_pixels:,}")
    is_foreground = np.arange(len(runs)) % 2 == 1
    return np.repeat(is_foreground, np.asarray(runs, int))


def merge_by_label(
    film_name: str,
    regions: Iterable[tuple[str, RasterRegion]],
    labels: LabelMapping,
    notes: list[str],
    *,
    layered: bool = False,
) -> LabelledMasks:
    """Merges one film's regions into one mask for each label.

    Args:
        film_name: what to call the film in a note.
        regions: each region with its label.
        labels: tells which labels are organs, and which are background.
        notes: gains a line if points or lines are drawn.
        layered: whether `regions` are ordered from back to front. If so, one that the tool calls
            background cuts a hole in those behind it.

    Raises:
        InputError: if a point or a line of an organ lies outside that organ's area, or a hole
            hides all of a mask.
    """
    masks: dict[str, np.ndarray] = {}
    organ_points_and_lines = []
    num_points_and_lines = 0
    for label, region in regions:
        structure = labels.structure(label)
        if structure in ANATOMY and region.is_point_or_line:
            organ_points_and_lines.append((label, region.mask))
        elif structure:
            masks[label] = masks.get(label, False) | region.mask
            num_points_and_lines += region.is_point_or_line
        elif layered and labels.is_background(label):
            masks = {name: _cut_hole(name, mask, region.mask) for name, mask in masks.items()}
    # A stray pixel would widen the heart or the chest, and so change the CTR.
    for label, mask in organ_points_and_lines:
        if label not in masks or (mask & ~masks[label]).any():
            raise InputError(
                f"Its {labels.structure(label)} is marked by a point or a line, which has no area. "
                "Outline it with a polygon, or remove the mark."
            )
    if num_points_and_lines:
        notes.append(
            f"{film_name}: its points and lines ({num_points_and_lines}) are drawn one pixel wide."
        )
    return masks.items()


def _cut_hole(label: str, mask: np.ndarray, hole: np.ndarray) -> np.ndarray:
    remainder = mask & ~hole
    if mask.any() and not remainder.any():
        raise InputError(f"A background region hides all of its {label}. Move that one behind it.")
    return remainder


def _rotate(offsets: np.ndarray, angle: float) -> np.ndarray:
    """Rotates `offsets` (N, 2) about the origin, clockwise on the film by `angle` in radians."""
    cos, sin = np.cos(angle), np.sin(angle)
    return offsets @ np.array([[cos, sin], [-sin, cos]])


def _check_coordinates(points: np.ndarray, shape: Shape) -> None:
    """Refuses points that lie far outside the film, or are fractions of its size."""
    if not (np.abs(points) < 2 * max(shape)).all():
        raise InputError("An outline lies far outside it. Give the pictures that were annotated.")
    if (np.abs(points) < 1.1).all() and (len(points) > 1 or (points % 1).any()):
        raise InputError(
            "A region's coordinates run from 0 to 1, as fractions of the picture. Export pixels."
        )


def _pixel_indices(points: np.ndarray, shape: Shape) -> np.ndarray:
    """Returns each point's row and column. One on the film's far edge is in its last pixel."""
    coordinates = points[:, ::-1]
    return np.floor(coordinates).astype(int) - (coordinates == shape)


def _mask_from_indices(indices: np.ndarray, shape: Shape) -> np.ndarray:
    """Sets the pixels at `indices` (N, 2), of which at least one must be on the film."""
    inside = indices[((indices >= 0) & (indices < shape)).all(1)]
    if not inside.size:
        raise InputError("A region lies wholly outside it. Give the pictures that were annotated.")
    mask = np.zeros(shape, bool)
    mask[inside[:, 0], inside[:, 1]] = True
    return mask
