"""Estimates how far to trust masks, without labels. Arrays are on the segmenter's square grid."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from jcxr.evaluation.overlap import soft_dice
from jcxr.imaging.geometry import rotate_and_shift
from jcxr.imaging.morphology import bounding_box, fill_rows, interior
from jcxr.imaging.structures import Masks

MIN_QUALITY = 0.8  # A film with lungs of a lower quality is flagged.
# The same for a model with film checks and intervals, which find most faults and name them better.
MIN_CHECKED_QUALITY = 0.5

# Thin or faint structures are uncertain on the best of films, so they count only if alone.
LARGE_ORGANS = ("lungs", "left_lung", "right_lung", "heart")
# Each measure of shape scores 0 at the first value, and 1 from the second on.
_RAMPS = {
    "size": (0.01, 0.06, "the lungs are too small"),
    "balance": (0.0, 0.3, "one lung is far smaller than the other"),
    "level": (0.2, 0.6, "the lungs do not lie side by side"),
    "framing": (0.1, 0.6, "the edge of the film cuts the chest"),
    "smoothness": (0.1, 0.4, "the outlines are ragged"),
    "shade": (0.0, 0.7, "the lungs are hardly darker than what lies between them"),
}


class Quality(NamedTuple):
    """Holds a `score` from 0 to 1, and the `weakness` that lowers it most, in words."""

    score: float
    weakness: str


def assess(
    image: np.ndarray, probabilities: Mapping[str, np.ndarray], masks: Masks, tilt: float = 0
) -> Quality:
    """Multiplies the certainty of the least certain mask by how much the lungs look like lungs.

    A mask's certainty is the Dice that it would have if its probabilities were true. Where
    test-time augmentation disagrees with itself, that is low.

    Args:
        image: the segmenter's input, (S, S).
        probabilities: (S, S), by structure.
        masks: boolean (S, S), of the same structures and their unions.
        tilt: of the chest, in degrees clockwise. The lungs' shape is judged upright.
    """
    judged = probabilities.keys() & LARGE_ORGANS or probabilities
    certainty = min(float(soft_dice(probabilities[name], masks[name])) for name in judged)
    if not all(masks[name].any() for name in masks.keys() & LARGE_ORGANS):
        certainty = 0.0
    factors = [Quality(certainty, "the outlines are uncertain")]
    lungs = masks.get("lungs")
    if lungs is not None and tilt:
        image = rotate_and_shift(image, degrees=tilt)
        lungs = rotate_and_shift(lungs.astype(np.float32), degrees=tilt) > 0.5
    if lungs is not None and lungs.any():
        for name, value in shape_measures(image, lungs).items():
            low, high, weakness = _RAMPS[name]
            factors.append(Quality(float(np.interp(value, (low, high), (0, 1))), weakness))
    return Quality(float(np.prod([factor.score for factor in factors])), min(factors).weakness)


def shape_measures(image: np.ndarray, lungs: np.ndarray) -> dict[str, float]:
    """Computes measures that are high for a true pair of lungs, from one mask of both."""
    middle = midline(lungs)
    sides = lungs[:, :middle], lungs[:, middle:]
    areas = [side.sum() for side in sides]
    perimeters = [(side & ~interior(side)).sum() for side in sides]
    first_rows, second_rows = (side.any(1) for side in sides)
    chest = fill_rows(lungs)
    mediastinum = image[chest & ~lungs]
    contrast = mediastinum.mean() - image[lungs].mean() if mediastinum.size else 0
    rows_at_edge = lungs[:, [0, -1]].sum(0).max()
    return {
        "size": lungs.mean(),
        "balance": min(areas) / max(areas),
        "level": (first_rows & second_rows).sum() / (first_rows | second_rows).sum(),
        "framing": 1 - rows_at_edge / lungs.any(1).sum(),
        "smoothness": 4 * np.pi * sum(areas) / np.square(perimeters).sum(),
        "shade": contrast / max(image[chest].std(), 1e-6),
    }


def midline(lungs: np.ndarray) -> int:
    """Finds the column, in the middle third of the chest, that crosses the least lung."""
    _, columns = bounding_box(lungs)
    third = (columns.stop - columns.start) // 3
    counts = lungs[:, columns.start + third : columns.stop - third].sum(0)
    emptiest = np.flatnonzero(counts == counts.min())
    return columns.start + third + int(np.median(emptiest))
