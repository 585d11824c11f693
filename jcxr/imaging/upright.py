"""Tells from the anatomy whether a film's masks are turned or upside down.

A mirror image is not judged here, since some hearts do lie on the right.
"""

import numpy as np
from scipy import ndimage

from jcxr.imaging.morphology import bounding_box
from jcxr.imaging.structures import Masks, with_unions

LUNGS = ("lungs", "lungs_with_heart")  # The structures that hold both lungs.

_SIZE = 128  # Masks are judged on every n-th pixel, at about this size.
_MIN_ROWS = 10  # Shorter lungs are not judged by their outline.


def find_turned_mask(masks: Masks) -> tuple[str, str] | None:
    """Finds an organ whose mask plainly is not upright.

    Returns:
        The organ's name and the evidence, worded to follow the name of a file; or None.
    """
    masks = with_unions({name: _subsample(mask) for name, mask in masks.items()})
    masks = {name: mask for name, mask in masks.items() if mask.any()}
    for name in LUNGS:
        if name in masks and _is_stacked(masks[name]):
            return name, "is turned, since the lungs lie one above the other"
    for name in LUNGS:
        if name not in masks:
            continue
        if _narrows_downwards(masks[name]):
            return name, "is upside down, since the lungs are widest at the top"
        if "heart" in masks and _is_high_heart(masks["heart"], masks[name]):
            return "heart", "is upside down, since the heart lies in the upper part of the lungs"
        if "clavicles" in masks and _relative_row(masks["clavicles"], masks[name]) > 0.6:
            return "clavicles", "is upside down, since the clavicles lie at the base of the lungs"
    return None


def _subsample(mask: np.ndarray) -> np.ndarray:
    step = max(min(mask.shape) // _SIZE, 1)
    return mask[::step, ::step]


def _is_stacked(lungs: np.ndarray) -> bool:
    """Tells whether the two largest components lie on their sides, one above the other."""
    labels, count = ndimage.label(lungs)
    if count < 2:
        return False
    areas = np.bincount(labels[lungs])
    second, first = np.argsort(areas)[-2:]
    if areas[second] < 0.2 * areas[first]:
        return False
    boxes = [bounding_box(labels == label) for label in (first, second)]
    starts = np.array([(rows.start, columns.start) for rows, columns in boxes])
    stops = np.array([(rows.stop, columns.stop) for rows, columns in boxes])
    sizes = stops - starts  # (component, axis)
    overlaps = stops.min(0) - starts.max(0)
    shared_rows, shared_columns = overlaps / sizes.min(0)
    height, width = sizes.sum(0)
    return bool(shared_rows < 0.5 < shared_columns and width > height)


def _narrows_downwards(lungs: np.ndarray) -> bool:
    """Tells whether the top fifth spans the whole chest, while the bottom fifth does not."""
    lungs = lungs[bounding_box(lungs)]
    height, width = lungs.shape
    if height < _MIN_ROWS or width < 0.7 * height:  # One lung alone may have any outline.
        return False
    fifth = height // 5
    top_span = _width(lungs[:fifth]) / width
    bottom_span = _width(lungs[-fifth:]) / width
    return top_span > 0.97 and bottom_span < 0.92


def _is_high_heart(heart: np.ndarray, lungs: np.ndarray) -> bool:
    """Tells whether the heart lies high in the chest. A tiny or tall mask is no heart."""
    height, width = heart[bounding_box(heart)].shape
    is_heart_shaped = width > 0.2 * _width(lungs) and height < 1.35 * width
    return is_heart_shaped and _relative_row(heart, lungs) < 0.48


def _width(mask: np.ndarray) -> int:
    return mask[bounding_box(mask)].shape[1]


def _relative_row(mask: np.ndarray, lungs: np.ndarray) -> float:
    """Returns the row of a mask's centroid, from 0 at the top of the lungs to 1 at their base."""
    lung_rows, _ = bounding_box(lungs)
    centroid_row = np.average(np.arange(len(mask)) + 0.5, weights=mask.sum(1))
    return float((centroid_row - lung_rows.start) / (lung_rows.stop - lung_rows.start))
