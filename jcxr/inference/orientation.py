"""Finds out whether a film is turned or is a negative, by trying it each way."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from jcxr.imaging.structures import Structures
from jcxr.inference.quality import MIN_QUALITY, Quality

_CONVINCING_QUALITY = 0.86  # A film that reaches this is not tried in any further orientation.
_MIN_GAIN = 0.03  # By how much another orientation must beat the first.


class Orientation(NamedTuple):
    """Describes one way to show a film to a segmenter.

    Attributes:
        turns: quarter turns, anticlockwise.
        negative: whether the grey levels are inverted.
    """

    turns: int = 0
    negative: bool = False

    def apply(self, image: np.ndarray) -> np.ndarray:
        """Inverts and turns an `image` (S, S) that runs from 0 to 1."""
        image = 1 - image if self.negative else image
        return np.ascontiguousarray(np.rot90(image, self.turns))

    def turn_back(self, maps: np.ndarray) -> np.ndarray:
        """Turns `maps` (..., S, S) of the oriented image back to how the film is stored."""
        return np.rot90(maps, -self.turns, (-2, -1))


def orientations_to_try(structures: Structures) -> list[Orientation]:
    """Lists all eight orientations, likeliest first, or only the first if there are no lungs.

    Only lungs have a shape by which one orientation can be told from another.
    """
    if "lungs" not in structures.supervised:
        return [Orientation()]
    return [Orientation(turns, negative) for turns in (0, 1, 3, 2) for negative in (False, True)]


def choose_orientation(
    orientations: Sequence[Orientation], quality_of: Callable[[Orientation], Quality]
) -> Orientation:
    """Returns the first of `orientations`, unless another gives clearly better masks.

    Args:
        quality_of: segments the film in one orientation. It is called for as few as possible.
    """
    first = best = orientations[0]
    first_quality = best_quality = quality_of(first)
    for orientation in orientations[1:]:
        if best_quality.score >= _CONVINCING_QUALITY:
            break
        quality = quality_of(orientation)
        if quality > best_quality:
            best, best_quality = orientation, quality

    required = max(first_quality.score + _MIN_GAIN, MIN_QUALITY)
    if not best.turns:  # A turned film is flagged. A negative is not, so it must leave no doubt.
        required = max(required, min(2 * first_quality.score, _CONVINCING_QUALITY))
    return best if best_quality.score >= required else first
