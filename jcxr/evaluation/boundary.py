"""Metrics of the distance between two outlines. An outline is a mask's outermost pixels."""

import math

import numpy as np
from scipy.spatial import KDTree

from jcxr.imaging.morphology import bounds, interior

METRICS = ("hd95", "mean_surface_distance", "surface_dice")


def boundary(
    predicted: np.ndarray,
    truth: np.ndarray,
    *,
    tolerance: float,
    spacing: tuple[float, float] = (1, 1),
) -> dict[str, float]:
    """`METRICS` for two boolean masks (H, W), in the unit of `spacing` (rows, then columns).

    `hd95` is the larger of the two directed 95th percentiles. The other two pool both outlines:
    their mean distance, and the share within `tolerance`. If only one mask is empty, the distances
    are the film's diagonal.
    """
    ours, theirs = (_outline(mask) * spacing for mask in (predicted, truth))
    if not len(ours) and not len(theirs):
        return dict.fromkeys(METRICS, math.nan)
    if not len(ours) or not len(theirs):
        diagonal = math.hypot(*np.multiply(truth.shape, spacing))
        return {"hd95": diagonal, "mean_surface_distance": diagonal, "surface_dice": 0.0}
    directed = KDTree(theirs).query(ours)[0], KDTree(ours).query(theirs)[0]
    pooled = np.concatenate(directed)
    return {
        "hd95": float(max(np.percentile(distances, 95) for distances in directed)),
        "mean_surface_distance": float(pooled.mean()),
        "surface_dice": float((pooled <= tolerance + 1e-9).mean()),
    }


def _outline(mask: np.ndarray) -> np.ndarray:
    rows, columns = bounds(mask)
    crop = mask[rows, columns]
    return np.argwhere(crop & ~interior(crop)) + np.array([rows.start, columns.start], float)
