"""Measures how much of each lung, and of each lung zone, a lesion covers."""

import numpy as np

from jcxr.imaging.morphology import bounding_box
from jcxr.imaging.structures import Masks

_SIDES = ("right", "left")
_LEVELS = ("upper", "middle", "lower")
ZONES = (*(f"{side}_{part}" for side in _SIDES for part in ("lung", *_LEVELS)), "outside_lungs")


def covered_fractions(lesion: np.ndarray, lungs: Masks) -> dict[str, float]:
    """Returns the fraction of each of `ZONES` that a lesion covers.

    A zone is a third of its lung's height. "outside_lungs" is the lesion's area outside the
    lungs, where effusions lie, as a fraction of the area of both lungs.

    Args:
        lesion: a float (H, W) mask from 0 to 1.
        lungs: such masks of "right_lung" and "left_lung".
    """
    fractions = {}
    for side in _SIDES:
        lung = lungs[f"{side}_lung"]
        zone_of_row = _zone_of_each_row(lung)
        covered = np.bincount(zone_of_row, (lesion * lung).sum(1), len(_LEVELS))
        areas = np.bincount(zone_of_row, lung.sum(1), len(_LEVELS))
        fractions[f"{side}_lung"] = covered.sum() / (areas.sum() or 1)
        for level, covered_area, area in zip(_LEVELS, covered, areas, strict=True):
            fractions[f"{side}_{level}"] = covered_area / (area or 1)
    both = np.minimum(lungs["right_lung"] + lungs["left_lung"], 1)
    fractions["outside_lungs"] = (lesion * (1 - both)).sum() / (both.sum() or 1)
    return {name: float(fraction) for name, fraction in fractions.items()}


def _zone_of_each_row(lung: np.ndarray) -> np.ndarray:
    """Returns the index into `_LEVELS` of each of the image's rows, (H,)."""
    rows = bounding_box(lung > 0.5)[0]
    relative_depths = (np.arange(len(lung)) + 0.5 - rows.start) / max(rows.stop - rows.start, 1)
    return np.digitize(relative_depths, (1 / 3, 2 / 3))
