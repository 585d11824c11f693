"""Tells from the anatomy whether a film's masks are turned or upside down.

A mirror image is not judged here, since some hearts do lie on the right.
"""

import numpy as np
from scipy import ndimage

from jcxr.imaging.morphology import bounding_box
from jcxr.imaging.structures import Masks, with_unions

LUNGS = ("lungs", "lungs_with_heart")

_SIZE = 128  # Masks are judged on every n-th pixel, at about this size.
_LEAST_ROWS = 10


def turned_mask(masks: Masks) -> tuple[str, str] | None:
    """Finds an organ that plainly is not upright. Gives its name and what shows it, or None."""
    masks = with_unions({name: _sampled(mask) for name, mask in masks.items()})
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
        if "clavicles" in masks and _depth(masks["clavicles"], masks[name]) > 0.6:
            return "clavicles", "is upside down, since the clavicles lie at the base of the lungs"
    return None


def _sampled(mask: np.ndarray) -> np.ndarray:
    step = max(min(mask.shape) // _SIZE, 1)
    return mask[::step, ::step]


def _is_stacked(lungs: np.ndarray) -> bool:
    """Tells whether the two largest pieces lie on their sides, one above the other."""
    pieces, count = ndimage.label(lungs)
    if count < 2:
        return False
    areas = np.bincount(pieces[lungs])
    second, first = np.argsort(areas)[-2:]
    if areas[second] < 0.2 * areas[first]:
        return False
    boxes = np.array(
        [[(s.start, s.stop) for s in bounding_box(pieces == n)] for n in (first, second)]
    )
    sizes = boxes[..., 1] - boxes[..., 0]  # (piece, axis)
    overlaps = boxes[..., 1].min(0) - boxes[..., 0].max(0)
    shared_rows, shared_columns = overlaps / sizes.min(0)
    height, width = sizes.sum(0)
    return bool(shared_rows < 0.5 < shared_columns and width > height)


def _narrows_downwards(lungs: np.ndarray) -> bool:
    """Tells whether the top fifth spans the whole chest, while the bottom fifth does not."""
    lungs = lungs[bounding_box(lungs)]
    height, width = lungs.shape
    if height < _LEAST_ROWS or width < 0.7 * height:  # One lung alone may have any outline.
        return False
    fifths = lungs[: height // 5], lungs[-(height // 5) :]
    top, bottom = (fifth[bounding_box(fifth)].shape[1] / width for fifth in fifths)
    return top > 0.97 and bottom < 0.92


def _is_high_heart(heart: np.ndarray, lungs: np.ndarray) -> bool:
    """Tells whether the heart lies high in the chest. A speck or a tall mask is no heart."""
    height, width = heart[bounding_box(heart)].shape
    is_heart_shaped = width > 0.2 * lungs[bounding_box(lungs)].shape[1] and height < 1.35 * width
    return is_heart_shaped and _depth(heart, lungs) < 0.48


def _depth(mask: np.ndarray, lungs: np.ndarray) -> float:
    """Gives the height of a mask's centroid, from 0 at the top of the lungs to 1 at their base."""
    rows = bounding_box(lungs)[0]
    centre = np.average(np.arange(len(mask)) + 0.5, weights=mask.sum(1))
    return float((centre - rows.start) / (rows.stop - rows.start))
