"""Our method, on a film of 256 pixels. Its few constants were settled on training films.

Lungs are the basins that lie between brighter walls, whatever their own grey. The outline of each
then moves to the strongest closed run of edges nearby, which steered derivatives measure.
"""

import numpy as np
from scipy import ndimage

from jcxr.imaging import filters, geometry, outlines
from jcxr.methods.unsupervised.stages import GaveUp, Lungs, Sheet, otsu, two_lungs

SIDE = 256

_COARSE = (128, 128)
_FRAME = 2  # Coarse pixels. A film's bright edge is no wall.
_LEAST_DEPTH = 0.05  # As a share of the grey range.
_CORE, _SHORE = 0.6, 0.3  # Depths, as shares of Otsu's threshold.
_POINTS, _ROUNDS = 80, 3
_OFFSETS = np.arange(-20, 21)
_STIFFNESS = 0.05
_PULL = 0.02  # Of each pixel's depth, against an edge of ordinary strength.
_LAP = 12  # Points by which a path runs past its start and its end, so that they meet.


def segment(image: np.ndarray, sheet: Sheet) -> Lungs:
    coarse = ndimage.grey_opening(geometry.resize(image, _COARSE), 3)  # Thin lettering goes.
    coarse = ndimage.gaussian_filter(coarse, 1)
    sheet["depth of basins"] = depth = _depth(coarse)
    depth = depth / otsu(depth)
    sheet["deep parts"] = deep = ndimage.binary_opening(depth > _CORE, iterations=2)
    rough = two_lungs(deep, coarse, 2, "basins")
    sheet["estimated lungs"] = rough[0] | rough[1]

    across, down = filters.gradient(image, 1)
    strength = ndimage.uniform_filter(np.hypot(across, down), 24)
    slopes = np.stack([across, down]) / (strength + 0.3 * strength.mean())
    sheet["edges"] = np.hypot(*slopes)
    pull = _PULL * np.clip(geometry.resize(depth, image.shape) / _SHORE - 1, -1, 1)
    right, left = (_settle(outlines.trace(lung, _POINTS)[0], slopes, pull) for lung in rough)
    return right, left


def _depth(image: np.ndarray) -> np.ndarray:
    """From 0 to 1. Each row is judged against its deepest, since lung bases are pale."""

    def below_rims(lines: np.ndarray) -> np.ndarray:
        inner = lines[_FRAME:-_FRAME]
        rims = np.maximum.accumulate(inner), np.maximum.accumulate(inner[::-1])[::-1]
        return np.pad(np.minimum(*rims) - inner, ((_FRAME, _FRAME), (0, 0)))

    # The neck and the air beside the arms have walls across, but lie open above or below.
    depth = np.minimum(below_rims(image.T).T, 2 * below_rims(image))
    if depth.max() < _LEAST_DEPTH:
        raise GaveUp("basins", "nothing dark lies between brighter walls")
    rows = ndimage.gaussian_filter1d(depth.max(1), 3)[:, None]
    depth /= rows + 0.3 * rows.max()
    return depth / depth.max()


def _settle(outline: np.ndarray, slopes: np.ndarray, pull: np.ndarray) -> np.ndarray:
    """The mask within `outline`, once its points have moved along their normals."""
    for _ in range(_ROUNDS):
        outline = outlines.spread(np.r_[outline, outline[0]], _POINTS)
        outline = ndimage.gaussian_filter1d(outline, 2, mode="wrap")
        normals = outlines.normals(outline)
        places = SIDE * outline[:, None] + normals[:, None] * _OFFSETS
        y, x = (np.clip(along, 0, SIDE - 1).astype(int) for along in (places.imag, places.real))
        gains = filters.steer(slopes[0, y, x], slopes[1, y, x], normals[:, None])
        outline = outline + normals * _OFFSETS[best_ring(gains + pull[y, x].cumsum(1))] / SIDE
    return outlines.fill([outline + normals / SIDE], pull.shape)


def best_ring(gains: np.ndarray) -> np.ndarray:
    """For `gains` (points, offsets), each point's offset on the smooth path that gains the most."""
    offsets = np.arange(gains.shape[1])
    costs, totals = _STIFFNESS * np.square(offsets[:, None] - offsets), np.zeros(len(offsets))
    origins = []
    for gain in gains.take(range(-_LAP, len(gains) + _LAP), 0, mode="wrap"):
        options = totals - costs
        origins.append(options.argmax(1))
        totals = options[offsets, origins[-1]] + gain
    path = [totals.argmax()]
    for origin in origins[:0:-1]:
        path.append(origin[path[-1]])
    return np.array(path[::-1][_LAP:-_LAP])
