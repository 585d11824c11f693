"""How much of each lung, and of each of its zones, a lesion covers."""

import numpy as np

from jcxr.imaging.morphology import bounding_box
from jcxr.imaging.structures import Masks

_SIDES, _LEVELS = ("right", "left"), ("upper", "middle", "lower")
ZONES = (*(f"{side}_{part}" for side in _SIDES for part in ("lung", *_LEVELS)), "outside_lungs")


def shares(lesion: np.ndarray, lungs: Masks) -> dict[str, float]:
    """`ZONES`, from masks that run from 0 to 1. A zone is a third of its lung's height.

    What lies outside the lungs, as effusions do, is given as a share of the two together.
    """
    result = {}
    for side in _SIDES:
        lung = lungs[f"{side}_lung"]
        rows = bounding_box(lung > 0.5)[0]
        heights = (np.arange(len(lung)) + 0.5 - rows.start) / max(rows.stop - rows.start, 1)
        levels = np.digitize(heights, (1 / 3, 2 / 3))
        covered, areas = (np.bincount(levels, x.sum(1), 3) for x in (lesion * lung, lung))
        result[f"{side}_lung"] = covered.sum() / (areas.sum() or 1)
        for level, part, area in zip(_LEVELS, covered, areas, strict=True):
            result[f"{side}_{level}"] = part / (area or 1)
    both = np.minimum(lungs["right_lung"] + lungs["left_lung"], 1)
    result["outside_lungs"] = (lesion * (1 - both)).sum() / (both.sum() or 1)
    return {name: float(share) for name, share in result.items()}
