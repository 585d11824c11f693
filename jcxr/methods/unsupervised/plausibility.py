"""Rules find two dark patches in almost any picture. These checks say whether they are lungs."""

import numpy as np
from scipy import ndimage

from jcxr.imaging.morphology import bounding_box
from jcxr.methods.unsupervised.stages import GaveUp

STAGE = "plausibility"

_MOST_STEP = 0.2  # Between the apices, as a share of the chest's height.
_LEAST_RIDGE = 0.1  # Of the grey range.
_LEAST_SYMMETRY = 0.3


def check(image: np.ndarray, right: np.ndarray, left: np.ndarray) -> None:
    """Raises `GaveUp`. Each limit lies near the extreme of the training films."""
    if not (right.any() and left.any()):
        raise GaveUp(STAGE, "a lung is missing")
    step = abs(bounding_box(right)[0].start - bounding_box(left)[0].start)
    box = bounding_box(right | left)
    lungs, chest = (right | left)[box], image[box]
    height, width = lungs.shape
    if step > _MOST_STEP * height or height < 4:
        raise GaveUp(STAGE, "the tops of the lungs are not level")
    ridge = chest[:, width * 2 // 5 : width * 3 // 5 + 1].max(1) - np.median(chest[lungs])
    if np.percentile(ridge, 10) < _LEAST_RIDGE:
        raise GaveUp(STAGE, "no bright column runs between the lungs")
    smooth = ndimage.uniform_filter(chest - chest.mean(), len(image) // 36)
    if (smooth * smooth[:, ::-1]).sum() < _LEAST_SYMMETRY * np.square(smooth).sum():
        raise GaveUp(STAGE, "the two sides are not alike")
    top, bottom = (np.flatnonzero(quarter.any(0)) for quarter in np.array_split(lungs, 4)[::3])
    if np.ptp(top) > np.ptp(bottom) > 0.6 * np.ptp(top):  # Less than that is one lung's base.
        raise GaveUp(STAGE, "the chest is widest at the top, and may be upside down")
