"""Removes the edges that are not a lung's outline, by the paper's rules.

A rule takes the connected components of a mask, and returns which of them to remove. Each is
written for the picture's left, and is applied to the mirror image as well.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import ndimage


class Components(NamedTuple):
    """Holds the bounding box and the area of each connected component of a mask.

    Each field has one value for each component, as a fraction of the film's height, width or area.
    """

    top: np.ndarray
    bottom: np.ndarray
    left: np.ndarray
    right: np.ndarray
    area: np.ndarray

    def mirrored(self) -> "Components":
        """Returns the same components in a picture that is flipped from left to right."""
        return self._replace(left=1 - self.right, right=1 - self.left)


def remove_components(mask: np.ndarray, rule: Callable[[Components], np.ndarray]) -> np.ndarray:
    """Removes the 8-connected components of `mask` that `rule` picks, on either side."""
    labels, count = ndimage.label(mask, np.ones((3, 3)))
    if not count:
        return mask
    pixel_labels = labels[mask]
    boxes = [(y.start, y.stop, x.start, x.stop) for y, x in ndimage.find_objects(labels)]
    top, bottom, left, right = np.array(boxes).T
    height, width = mask.shape
    components = Components(
        top=top / height,
        bottom=bottom / height,
        left=left / width,
        right=right / width,
        area=np.bincount(pixel_labels)[1:] / mask.size,
    )
    is_removed = rule(components) | rule(components.mirrored())
    kept = np.zeros_like(mask)
    kept[mask] = ~is_removed[pixel_labels - 1]
    return kept


def is_noise(components: Components) -> np.ndarray:
    """Tells which components of one direction's thresholded response are noise or artefacts."""
    top, bottom, left, right, area = components
    touches_border = (top == 0) | (bottom == 1) | (left == 0)
    is_small = area < 0.005
    is_high = (top <= 0.2) & (bottom <= 0.35)
    is_clavicle = is_high & (left <= 0.25) & (right <= 0.5) & (right - left >= 0.15)
    is_side_artefact = (left <= 0.05) & (right <= 0.15)
    is_body_artefact = (top >= 0.25) & (bottom >= 0.9) & (left <= 0.05) & (area >= 0.025)
    return touches_border | is_small | is_clavicle | is_side_artefact | is_body_artefact


def is_stray(components: Components) -> np.ndarray:
    """Tells which components of the combined responses are small and near the side of the film."""
    is_small = components.area < 0.15 * components.area.max()
    return is_small & (components.right < 0.2)
