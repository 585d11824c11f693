"""Checks that what a method found is a pair of lungs.

The methods find two dark patches in almost any picture. Each limit here lies near the extreme of
the training films.
"""

import numpy as np
from scipy import ndimage

from jcxr.imaging.morphology import bounding_box
from jcxr.methods.unsupervised.stages import StageFailure

STAGE = "plausibility"

_MAX_APEX_OFFSET = 0.2  # Between the tops of the lungs, as a fraction of the chest's height.
_MIN_MEDIASTINUM_CONTRAST = 0.1  # Over the lungs, as a fraction of the grey range.
_MIN_SYMMETRY = 0.3  # The correlation of the chest with its mirror image.


def check(image: np.ndarray, right: np.ndarray, left: np.ndarray) -> None:
    """Raises `StageFailure` unless two masks look like the lungs of an upright chest.

    Args:
        image: the square film, with grey levels from 0 to 1.
        right: the boolean mask of the patient's right lung, of the same shape.
        left: that of the left lung.
    """
    if not (right.any() and left.any()):
        raise StageFailure(STAGE, "a lung is missing")
    both = right | left
    box = bounding_box(both)
    lungs = both[box]
    chest = image[box]

    height = len(lungs)
    apex_offset = abs(_top_row(right) - _top_row(left))
    if apex_offset > _MAX_APEX_OFFSET * height or height < 4:
        raise StageFailure(STAGE, "the tops of the lungs are not level")
    if _lacks_mediastinum(chest, lungs):
        raise StageFailure(STAGE, "no bright column runs between the lungs")
    if _is_asymmetric(chest, smoothing=len(image) // 36):
        raise StageFailure(STAGE, "the two sides are not alike")
    if _is_widest_at_top(lungs):
        raise StageFailure(STAGE, "the chest is widest at the top, and may be upside down")


def _top_row(mask: np.ndarray) -> int:
    rows, _ = bounding_box(mask)
    return rows.start


def _lacks_mediastinum(chest: np.ndarray, lungs: np.ndarray) -> bool:
    """Tells whether over a tenth of the rows have nothing bright in their middle fifth."""
    width = chest.shape[1]
    middle_fifth = chest[:, width * 2 // 5 : width * 3 // 5 + 1]
    contrasts = middle_fifth.max(1) - np.median(chest[lungs])
    return bool(np.percentile(contrasts, 10) < _MIN_MEDIASTINUM_CONTRAST)


def _is_asymmetric(chest: np.ndarray, smoothing: int) -> bool:
    """Tells whether the chest, averaged over `smoothing` pixels, is unlike its mirror image."""
    smooth = ndimage.uniform_filter(chest - chest.mean(), smoothing)
    return bool((smooth * smooth[:, ::-1]).sum() < _MIN_SYMMETRY * np.square(smooth).sum())


def _is_widest_at_top(lungs: np.ndarray) -> bool:
    """Tells whether the top quarter of the lungs is wider than the bottom quarter."""
    quarters = np.array_split(lungs, 4)
    top_width = np.ptp(np.flatnonzero(quarters[0].any(0)))
    bottom_width = np.ptp(np.flatnonzero(quarters[-1].any(0)))
    # A bottom quarter that is much narrower holds the base of one lung alone.
    return bool(top_width > bottom_width > 0.6 * top_width)
