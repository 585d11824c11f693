"""The paper's rules, which remove what is not a lung's outline. Lengths are shares of the film."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import ndimage


class Pieces(NamedTuple):
    """The box and the area of each connected piece of a mask."""

    top: np.ndarray
    bottom: np.ndarray
    left: np.ndarray
    right: np.ndarray
    area: np.ndarray

    def mirrored(self) -> "Pieces":
        return self._replace(left=1 - self.right, right=1 - self.left)


def without(mask: np.ndarray, rule: Callable[[Pieces], np.ndarray]) -> np.ndarray:
    """Drops the pieces that `rule`, written for the picture's left, finds on either side."""
    labels, count = ndimage.label(mask, np.ones((3, 3)))
    if not count:
        return mask
    owners = labels[mask]
    boxes = [(y.start, y.stop, x.start, x.stop) for y, x in ndimage.find_objects(labels)]
    ends = np.array(boxes).T / np.repeat(mask.shape, 2)[:, None]
    pieces, kept = Pieces._make([*ends, np.bincount(owners)[1:] / mask.size]), np.zeros_like(mask)
    kept[mask] = ~(rule(pieces) | rule(pieces.mirrored()))[owners - 1]
    return kept


def noise(p: Pieces) -> np.ndarray:
    """In one direction's response."""
    border = (p.top == 0) | (p.bottom == 1) | (p.left == 0)
    high = (p.top <= 0.2) & (p.bottom <= 0.35)
    clavicle = high & (p.left <= 0.25) & (p.right <= 0.5) & (p.right - p.left >= 0.15)
    side = (p.left <= 0.05) & (p.right <= 0.15)
    body = (p.top >= 0.25) & (p.bottom >= 0.9) & (p.left <= 0.05) & (p.area >= 0.025)
    return border | (p.area < 0.005) | clavicle | side | body


def strays(p: Pieces) -> np.ndarray:
    """In the responses combined."""
    return (p.area < 0.15 * p.area.max()) & (p.right < 0.2)
