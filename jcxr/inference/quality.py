"""How far to trust masks, judged without labels. Arrays are on the segmenter's square grid."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from jcxr.imaging.morphology import bounding_box, interior, spanned
from jcxr.imaging.structures import Masks

# Thin or faint structures are uncertain on the best of films, so they count only if alone.
_LARGE = ("lungs", "left_lung", "right_lung", "heart")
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
    """A score from 0 to 1, and what lowers it most."""

    score: float
    weakness: str


def assess(image: np.ndarray, probabilities: Mapping[str, np.ndarray], masks: Masks) -> Quality:
    """The certainty of the least certain mask, times how much the lungs look like lungs.

    `masks` holds the structures of `probabilities`, and their unions.
    """
    judged = probabilities.keys() & _LARGE or probabilities
    sure = [expected_dice(probabilities[name], masks[name]) for name in judged]
    found = all(masks[name].any() for name in masks.keys() & _LARGE)
    parts = [Quality(float(min(sure)) * found, "the outlines are uncertain")]
    if "lungs" in masks and masks["lungs"].any():
        for name, value in shape_measures(image, masks["lungs"]).items():
            low, high, weakness = _RAMPS[name]
            parts.append(Quality(float(np.interp(value, (low, high), (0, 1))), weakness))
    return Quality(float(np.prod([part.score for part in parts])), min(parts).weakness)


def expected_dice(probability: np.ndarray, mask: np.ndarray) -> float:
    """The Dice of `mask` if `probability` were true. Views that disagree average to doubt."""
    return float((2 * probability[mask].sum() + 1) / (probability.sum() + mask.sum() + 1))


def shape_measures(image: np.ndarray, lungs: np.ndarray) -> dict[str, float]:
    """Measures that are high for a pair of lungs, whether or not the model tells them apart."""
    line = midline(lungs)
    sides = lungs[:, :line], lungs[:, line:]
    areas, rows = [side.sum() for side in sides], [side.any(1) for side in sides]
    outlines = [(side & ~interior(side)).sum() for side in sides]
    reach = spanned(lungs)
    between = image[reach & ~lungs]
    lighter = between.mean() - image[lungs].mean() if between.size else 0
    return {
        "size": lungs.mean(),
        "balance": min(areas) / max(areas),
        "level": (rows[0] & rows[1]).sum() / (rows[0] | rows[1]).sum(),
        "framing": 1 - lungs[:, [0, -1]].sum(0).max() / lungs.any(1).sum(),
        "smoothness": 4 * np.pi * sum(areas) / np.square(outlines).sum(),
        "shade": lighter / max(image[reach].std(), 1e-6),
    }


def midline(lungs: np.ndarray) -> int:
    """The column, in the middle third of the chest, that crosses the least lung."""
    columns = bounding_box(lungs)[1]
    third = (columns.stop - columns.start) // 3
    counts = lungs[:, columns.start + third : columns.stop - third].sum(0)
    return columns.start + third + int(np.median(np.flatnonzero(counts == counts.min())))


def heart_offset(masks: Masks) -> float:
    """How far the heart's middle lies to the picture's right of the chest's, in chest widths."""
    heart, chest = (bounding_box(masks[name])[1] for name in ("heart", "lungs"))
    return (heart.start + heart.stop - chest.start - chest.stop) / (2 * (chest.stop - chest.start))
