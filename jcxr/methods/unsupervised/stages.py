"""Provides the stages and types that the unsupervised methods share.

A method maps a square film, with grey levels from 0 to 1, to boolean masks of its right and left
lungs. It adds a picture of each stage to the `StageSheet` that it is given, which
`predict --stages` draws, and raises `StageFailure` if a stage cannot go on.
"""

from collections.abc import Callable

import numpy as np
from scipy import ndimage
from skimage.filters import threshold_otsu

from jcxr.imaging import geometry
from jcxr.imaging.morphology import (
    binary_closing,
    bounding_box,
    dilate,
    fill_holes,
    largest_component,
)

StageSheet = dict[str, np.ndarray]  # A picture of each stage so far, by its title.
Lungs = tuple[np.ndarray, np.ndarray]  # Masks of the patient's right lung, and then the left.
Method = Callable[[np.ndarray, StageSheet], Lungs]

WHITE = 4095  # The paper's values are for 12 bits.

_MIN_BODY_SIDE = 1 / 8  # As a fraction of the film's side.
_MIN_LUNG_AREA = 0.005  # As a fraction of the film's area.


class StageFailure(Exception):
    """Reports which stage could not go on, and why. Its text becomes the film's flag."""

    def __init__(self, stage: str, reason: str) -> None:
        super().__init__(f'The stage "{stage}" gave up: {reason}.')


def is_negative(image: np.ndarray) -> bool:
    """Tells whether a square film is a negative, with bone dark.

    In a positive, the middle columns hold the spine and the heart, and are brighter than most.
    """
    side = len(image)
    profile = _column_profile(image)
    middle_fifth = profile[side * 2 // 5 : -side * 2 // 5]
    return bool(middle_fifth.mean() < np.median(profile))


def midline(image: np.ndarray) -> int:
    """Returns the column of the spine: the brightest in the middle 3/8 of a square film."""
    margin = len(image) * 5 // 16
    return margin + int(_column_profile(image)[margin:-margin].argmax())


def _column_profile(image: np.ndarray) -> np.ndarray:
    """Returns the smoothed mean grey of each column, over the rows that usually hold the lungs."""
    side = len(image)
    lung_rows = image[side // 5 : side * 2 // 3]
    return ndimage.gaussian_filter1d(lung_rows.mean(0), side / 64)


def otsu_threshold(values: np.ndarray, weights: np.ndarray | None = None) -> float:
    """Returns Otsu's threshold, which maximises the variance between the two classes.

    Args:
        values: from 0 to 1, of any shape. They are counted in 256 bins.
        weights: how much each value counts, as a flat array. By default each counts once.

    Raises:
        GaveUp: if all the values fall in one bin.
    """
    levels = (values * 255 + 0.5).astype(np.uint8)
    counts = np.bincount(levels.ravel(), weights, minlength=256)
    if np.count_nonzero(counts) < 2:
        raise StageFailure("Otsu's threshold", "it was left with one grey level")
    return float(threshold_otsu(hist=counts) + 0.5) / 255


def with_body_crop(method: Method) -> Method:
    """Wraps `method` in the paper's cropping block, so that it sees only the body's bounding box.

    The body is the largest connected component of the pixels above Otsu's threshold, after a
    dilation. That leaves out the lettering around it. The box is resized to the film's own size
    for `method`, and the lungs are mapped back.
    """

    def segment_body(image: np.ndarray, sheet: StageSheet) -> Lungs:
        bright = image > otsu_threshold(image)
        body = largest_component(dilate(bright, len(image) // 32))
        sheet["Otsu's body"] = body
        box = bounding_box(body)
        box_shape = image[box].shape
        if min(box_shape) < _MIN_BODY_SIDE * len(image):
            raise StageFailure("crop", "no body was found")
        crop = geometry.resize(image[box], image.shape)
        sheet["cropped"] = crop

        def to_whole_film(lung: np.ndarray) -> np.ndarray:
            mask = np.zeros(image.shape, bool)
            mask[box] = geometry.coverage(lung, box_shape) > 127
            return mask

        right, left = method(crop, sheet)
        return to_whole_film(right), to_whole_film(left)

    return segment_body


def midline_weights(middle: int, side: int) -> np.ndarray:
    """Returns pixel weights (side, side) that fall with distance from the column `middle`.

        w(x) = exp(-(4 (x - middle) / side)^2)

    By area alone, the air between an arm and the body may be larger than a lung.
    """
    distances = (np.arange(side) - middle) * 4 / side
    return np.broadcast_to(np.exp(-np.square(distances)), (side, side))


def select_lungs(
    candidates: np.ndarray, image: np.ndarray, *, closing_radius: int, stage: str
) -> Lungs:
    """Picks one connected component on each side of the spine, and closes and fills it.

    The one that is picked has the greatest area, weighted by `midline_weights`.

    Args:
        candidates: a boolean mask of the pixels that may be lung.
        image: the square film, of the same shape, in which the spine is found.
        closing_radius: in pixels.
        stage: the stage to name if this fails.

    Raises:
        GaveUp: if either side has no component large enough to be a lung.
    """
    spine = midline(image)
    weights = midline_weights(spine, len(candidates))

    def lung_in(columns: slice) -> np.ndarray:
        component = largest_component(candidates[:, columns], weights[:, columns])
        if component.sum() < _MIN_LUNG_AREA * candidates.size:
            raise StageFailure(stage, "it found no lung on one side or both")
        lung = np.zeros(candidates.shape, bool)
        lung[:, columns] = fill_holes(binary_closing(component, closing_radius))
        return lung

    # The patient's right is on the picture's left.
    return lung_in(slice(None, spine)), lung_in(slice(spine + 1, None))
