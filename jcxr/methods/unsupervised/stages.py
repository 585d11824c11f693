"""What the methods share. Each maps a square film, from 0 to 1, to its right and left lungs.

A method puts a picture of each stage in the `Sheet` that it is given.
"""

from collections.abc import Callable

import numpy as np
from scipy import ndimage
from skimage.filters import threshold_otsu

from jcxr.imaging import geometry
from jcxr.imaging.morphology import bounding_box, closed, dilated, filled, largest

Sheet = dict[str, np.ndarray]
Lungs = tuple[np.ndarray, np.ndarray]  # The patient's right lung, and left.
Method = Callable[[np.ndarray, Sheet], Lungs]

WHITE = 4095  # The paper's values are for 12 bits.

_LEAST_BODY = 1 / 8  # Of each side.
_LEAST_LUNG = 0.005  # Of the film.


class GaveUp(Exception):
    def __init__(self, stage: str, reason: str) -> None:
        super().__init__(f'The stage "{stage}" gave up: {reason}.')


def is_negative(image: np.ndarray) -> bool:
    """The middle columns, with the spine and the heart, are brighter than most."""
    profile, side = _profile(image), len(image)
    return bool(profile[side * 2 // 5 : -side * 2 // 5].mean() < np.median(profile))


def midline(image: np.ndarray) -> int:
    """The brightest column near the middle."""
    start = len(image) * 5 // 16
    return start + int(_profile(image)[start:-start].argmax())


def _profile(image: np.ndarray) -> np.ndarray:
    side = len(image)
    return ndimage.gaussian_filter1d(image[side // 5 : side * 2 // 3].mean(0), side / 64)


def otsu(image: np.ndarray, weights: np.ndarray | None = None) -> float:
    """Of values from 0 to 1, in 256 levels."""
    counts = np.bincount((image * 255 + 0.5).astype(np.uint8).ravel(), weights, minlength=256)
    if np.count_nonzero(counts) < 2:
        raise GaveUp("Otsu's threshold", "it was left with one grey level")
    return float(threshold_otsu(hist=counts) + 0.5) / 255


def cropped(method: Method) -> Method:
    """`method` on the body's box: Otsu's threshold, a dilation, and no lettering around it."""

    def run(image: np.ndarray, sheet: Sheet) -> Lungs:
        sheet["Otsu's body"] = body = largest(dilated(image > otsu(image), len(image) // 32))
        box = bounding_box(body)
        if min(shape := image[box].shape) < _LEAST_BODY * len(image):
            raise GaveUp("crop", "no body was found")
        sheet["cropped"] = part = geometry.resize(image[box], image.shape)
        right, left = np.zeros((2, *image.shape), bool)
        right[box], left[box] = (geometry.coverage(x, shape) > 127 for x in method(part, sheet))
        return right, left

    return run


def nearness(middle: int, side: int) -> np.ndarray:
    """Each pixel's weight. The air between an arm and the body may be larger than a lung."""
    return np.broadcast_to(np.exp(-np.square((np.arange(side) - middle) * 4 / side)), (side, side))


def two_lungs(mask: np.ndarray, image: np.ndarray, closing: int, stage: str) -> Lungs:
    """The weightiest piece on each side of the midline, closed by that reach and filled."""
    middle, lungs = midline(image), np.zeros((2, *mask.shape), bool)
    weights = nearness(middle, len(mask))
    for lung, side in zip(lungs, (np.s_[:, :middle], np.s_[:, middle + 1 :]), strict=True):
        piece = largest(mask[side], weights[side])
        if piece.sum() < _LEAST_LUNG * mask.size:
            raise GaveUp(stage, "it found no lung on one side or both")
        lung[side] = filled(closed(piece, closing))
    return lungs[0], lungs[1]
