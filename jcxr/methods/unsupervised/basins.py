"""Finds lungs as dark basins between brighter walls, which is jcxr's own unsupervised method.

1. `_basin_depth` measures how far each pixel lies below the walls around it, so that lungs are
   deep whatever their own grey.
2. The deep pixels on each side of the spine give a first outline.
3. `_fit_outline` moves that to the strongest closed run of edges nearby, which steered Gaussian
   derivatives measure.

Its few constants were settled on training films.
"""

import numpy as np
from scipy import ndimage

from jcxr.imaging import filters, geometry, outlines
from jcxr.methods.unsupervised.stages import (
    Lungs,
    StageFailure,
    StageSheet,
    otsu_threshold,
    select_lungs,
)

SIDE = 256  # The side in pixels of the square film that it takes.

_COARSE_SHAPE = (128, 128)  # The grid on which depth is measured.
_IGNORED_BORDER = 2  # In coarse pixels. A film's bright edge is no wall.
_MIN_DEPTH = 0.05  # As a fraction of the grey range.
# Depths, as fractions of their Otsu's threshold.
_SEED_DEPTH = 0.6  # Deeper pixels give the first outline.
_NEUTRAL_DEPTH = 0.3  # Deeper pixels draw the outline outwards, and shallower ones inwards.

_OUTLINE_POINTS = 80
_ITERATIONS = 3
_OFFSETS = np.arange(-20, 21)  # The moves that a point tries along its normal, in pixels.
_STIFFNESS = 0.05  # The weight of the squared difference between neighbouring points' moves.
_REGION_WEIGHT = 0.02  # The weight of each enclosed pixel, against an edge of ordinary strength.
_PATH_OVERLAP = 12  # Points by which a path runs past its start and its end, so that they meet.


def segment(image: np.ndarray, sheet: StageSheet) -> Lungs:
    """Finds the right and left lungs in a film (SIDE, SIDE) with grey levels from 0 to 1.

    Raises:
        GaveUp: if either side of the spine has no basin.
    """
    coarse = geometry.resize(image, _COARSE_SHAPE)
    coarse = ndimage.grey_opening(coarse, 3)  # This removes thin lettering.
    coarse = ndimage.gaussian_filter(coarse, 1)
    depth = _basin_depth(coarse)
    sheet["depth of basins"] = depth

    depth = depth / otsu_threshold(depth)
    deep = ndimage.binary_opening(depth > _SEED_DEPTH, iterations=2)
    sheet["deep parts"] = deep
    right, left = select_lungs(deep, coarse, closing_radius=2, stage="basins")
    sheet["estimated lungs"] = right | left

    gradient = _normalised_gradient(image)
    sheet["edges"] = np.hypot(*gradient)
    depth = geometry.resize(depth, image.shape)
    region_scores = _REGION_WEIGHT * np.clip(depth / _NEUTRAL_DEPTH - 1, -1, 1)
    return _fit_outline(right, gradient, region_scores), _fit_outline(left, gradient, region_scores)


def _basin_depth(image: np.ndarray) -> np.ndarray:
    """Returns how far each pixel lies below the walls around it, from 0 to 1.

        d = min(depth along its row, 2 * depth along its column)

    Both count, since the neck and the air beside the arms have walls to either side, but lie open
    above or below. Each row is then judged against its deepest pixel, since lung bases are pale.
    """
    along_rows = _depth_along_columns(image.T).T
    depth = np.minimum(along_rows, 2 * _depth_along_columns(image))
    if depth.max() < _MIN_DEPTH:
        raise StageFailure("basins", "nothing dark lies between brighter walls")
    row_depths = ndimage.gaussian_filter1d(depth.max(1), 3)[:, None]
    depth /= row_depths + 0.3 * row_depths.max()
    return depth / depth.max()


def _depth_along_columns(image: np.ndarray) -> np.ndarray:
    """Returns min(brightest pixel above, brightest pixel below) - pixel, for each pixel."""
    inner = image[_IGNORED_BORDER:-_IGNORED_BORDER]
    wall_above = np.maximum.accumulate(inner)
    wall_below = np.maximum.accumulate(inner[::-1])[::-1]
    depth = np.minimum(wall_above, wall_below) - inner
    return np.pad(depth, ((_IGNORED_BORDER, _IGNORED_BORDER), (0, 0)))


def _normalised_gradient(image: np.ndarray) -> np.ndarray:
    """Returns the derivatives along x and y, (2, H, W), relative to their local mean magnitude."""
    dx, dy = filters.gradient(image, 1)
    local_magnitude = ndimage.uniform_filter(np.hypot(dx, dy), 24)
    return np.stack([dx, dy]) / (local_magnitude + 0.3 * local_magnitude.mean())


def _fit_outline(lung: np.ndarray, gradient: np.ndarray, region_scores: np.ndarray) -> np.ndarray:
    """Moves the points of a lung's outline along their normals to the film's edges.

    A position on a normal scores the outward derivative there, plus the sum of `region_scores`
    along the normal up to it.

    Args:
        lung: the first estimate, as a mask at any resolution.
        gradient: (2, SIDE, SIDE), from `_normalised_gradient`.
        region_scores: (SIDE, SIDE), the reward for enclosing each pixel.

    Returns:
        The mask (SIDE, SIDE) within the last outline, which is first moved out by one pixel.
    """
    outline = outlines.trace(lung, _OUTLINE_POINTS)[0]
    for _ in range(_ITERATIONS):
        outline = outlines.resample(np.r_[outline, outline[0]], _OUTLINE_POINTS)
        outline = ndimage.gaussian_filter1d(outline, 2, mode="wrap")
        normals = outlines.normals(outline)
        candidates = SIDE * outline[:, None] + normals[:, None] * _OFFSETS  # (points, offsets)
        y = np.clip(candidates.imag, 0, SIDE - 1).astype(int)
        x = np.clip(candidates.real, 0, SIDE - 1).astype(int)
        edge_scores = filters.steer(gradient[0, y, x], gradient[1, y, x], normals[:, None])
        scores = edge_scores + region_scores[y, x].cumsum(1)
        outline = outline + normals * _OFFSETS[best_closed_path(scores)] / SIDE
    return outlines.fill([outline + normals / SIDE], region_scores.shape)


def best_closed_path(gains: np.ndarray) -> np.ndarray:
    """Finds the smooth closed path with the highest score, by dynamic programming (Viterbi).

    It picks an offset k_i for each point i, so as to maximise

        sum_i gains[i, k_i] - stiffness * (k_i - k_(i-1))^2

    The path is closed only approximately, by running on past both ends.

    Args:
        gains: (points, offsets), the score of each point at each offset.

    Returns:
        (points,), the index of each point's offset.
    """
    offsets = np.arange(gains.shape[1])
    jump_costs = _STIFFNESS * np.square(offsets[:, None] - offsets)
    unrolled = gains.take(range(-_PATH_OVERLAP, len(gains) + _PATH_OVERLAP), 0, mode="wrap")

    totals = np.zeros(len(offsets))  # The best score of a path that ends at each offset.
    backpointers = []
    for point_gains in unrolled:
        options = totals - jump_costs  # (offset, previous offset)
        best_previous = options.argmax(1)
        backpointers.append(best_previous)
        totals = options[offsets, best_previous] + point_gains

    path = [totals.argmax()]
    for best_previous in reversed(backpointers[1:]):
        path.append(best_previous[path[-1]])
    path.reverse()
    return np.array(path[_PATH_OVERLAP:-_PATH_OVERLAP])
