"""Metrics of the distance between two outlines. An outline is a mask's outermost pixels."""

import math

import numpy as np
from scipy.spatial import KDTree

from jcxr.imaging.morphology import bounding_box, interior

METRICS = ("hd95", "mean_surface_distance", "surface_dice")


class Outlines:
    """Of two boolean masks (H, W). Distances are found once for each shape of pixel."""

    def __init__(self, predicted: np.ndarray, truth: np.ndarray) -> None:
        self._shape, self._points = truth.shape, (_outline(predicted), _outline(truth))
        self._distances: dict[float, list[np.ndarray]] = {}

    def metrics(
        self, *, tolerance: float, spacing: tuple[float, float] = (1, 1)
    ) -> dict[str, float]:
        """`METRICS`, in the unit of `spacing` (rows, then columns).

        `hd95` is the larger of the two directed 95th percentiles. The other two pool both outlines:
        their mean distance, and the share within `tolerance`. If only one mask is empty, the
        distances are the film's diagonal.
        """
        if not any(map(len, self._points)):
            return dict.fromkeys(METRICS, math.nan)
        if not all(map(len, self._points)):
            diagonal = math.hypot(*np.multiply(self._shape, spacing))
            return {"hd95": diagonal, "mean_surface_distance": diagonal, "surface_dice": 0.0}
        directed = [spacing[0] * each for each in self._in_rows(spacing[1] / spacing[0])]
        pooled = np.concatenate(directed)
        return {
            "hd95": float(max(np.percentile(distances, 95) for distances in directed)),
            "mean_surface_distance": float(pooled.mean()),
            "surface_dice": float((pooled <= tolerance + 1e-9).mean()),
        }

    def _in_rows(self, aspect: float) -> list[np.ndarray]:
        if aspect not in self._distances:
            ours, theirs = (points * (1, aspect) for points in self._points)
            self._distances[aspect] = [
                KDTree(b, leafsize=32, balanced_tree=False).query(a)[0]
                for a, b in ((ours, theirs), (theirs, ours))
            ]
        return self._distances[aspect]


def _outline(mask: np.ndarray) -> np.ndarray:
    rows, columns = bounding_box(mask)
    crop = mask[rows, columns]
    places = np.divmod(np.flatnonzero(crop & ~interior(crop)), max(crop.shape[1], 1))
    return np.transpose(places) + np.array([rows.start, columns.start], float)
