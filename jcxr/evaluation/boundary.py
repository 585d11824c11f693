"""Measures the distance between the boundaries of two masks.

A boundary is a mask's outermost pixels. Empty masks follow the rule that `overlap` gives.
"""

import math

import numpy as np
from scipy.spatial import KDTree

from jcxr.imaging.morphology import bounding_box, interior

METRICS = ("hd95", "mean_surface_distance", "surface_dice")


class SurfaceDistances:
    """Holds the boundaries of two boolean (H, W) masks, and the distances between them.

    Distances are computed once for each pixel aspect ratio, so metrics in pixels and in
    millimetres share the work.
    """

    def __init__(self, predicted: np.ndarray, truth: np.ndarray) -> None:
        self._shape = truth.shape
        self._predicted = _boundary_coordinates(predicted)
        self._truth = _boundary_coordinates(truth)
        self._distances: dict[float, list[np.ndarray]] = {}

    def metrics(
        self, *, tolerance: float, spacing: tuple[float, float] = (1, 1)
    ) -> dict[str, float]:
        """Returns each of `METRICS`.

        With P the distances from each predicted boundary pixel to the nearest true one, and T
        those the other way:

            hd95 = max(95th percentile of P, 95th percentile of T)
            mean_surface_distance = the mean of P and T, pooled
            surface_dice = the fraction of P and T within `tolerance`, after Nikolov et al. (2018)

        If only one mask is empty, both distances are the film's diagonal.

        Args:
            tolerance: in the unit of `spacing`.
            spacing: a pixel's height and width, whose unit is also that of the distances.
        """
        sizes = len(self._predicted), len(self._truth)
        if not any(sizes):
            return dict.fromkeys(METRICS, math.nan)
        if not all(sizes):
            diagonal = math.hypot(*np.multiply(self._shape, spacing))
            return {"hd95": diagonal, "mean_surface_distance": diagonal, "surface_dice": 0.0}
        height, width = spacing
        directed = [height * distances for distances in self._directed_distances(width / height)]
        pooled = np.concatenate(directed)
        return {
            "hd95": float(max(np.percentile(distances, 95) for distances in directed)),
            "mean_surface_distance": float(pooled.mean()),
            "surface_dice": float((pooled <= tolerance + 1e-9).mean()),
        }

    def _directed_distances(self, aspect: float) -> list[np.ndarray]:
        """Returns the distances each way in pixel heights, for pixels `aspect` times as wide."""
        if aspect not in self._distances:
            predicted = self._predicted * (1, aspect)
            truth = self._truth * (1, aspect)
            self._distances[aspect] = [_nearest(predicted, truth), _nearest(truth, predicted)]
        return self._distances[aspect]


def _nearest(points: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Returns the distance from each of `points` to the nearest of `targets`."""
    return KDTree(targets, leafsize=32, balanced_tree=False).query(points)[0]


def _boundary_coordinates(mask: np.ndarray) -> np.ndarray:
    """Returns the (row, column) of each outermost pixel of `mask`, as floats (n, 2)."""
    rows, columns = bounding_box(mask)
    crop = mask[rows, columns]
    indices = np.flatnonzero(crop & ~interior(crop))
    coordinates = np.divmod(indices, max(crop.shape[1], 1))
    return np.transpose(coordinates) + np.array([rows.start, columns.start], float)
