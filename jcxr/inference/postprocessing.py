"""The stages from a segmenter's output to masks on the film's grid. Each is a pure function."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from jcxr.imaging.morphology import Box, remove_small_components
from jcxr.imaging.preprocessing import mask_to_film_grid
from jcxr.imaging.structures import SOLID, mirror_name, with_unions
from jcxr.inference.orientation import Orientation


class Maps(NamedTuple):
    """Holds the arrays (S, S) of a `Segmentation` by structure, as post-processing changes them."""

    probabilities: dict[str, np.ndarray]
    margins: dict[str, np.ndarray]


def open_lesions(maps: Maps, lesions: Collection[str], side: int) -> Maps:
    """Removes the parts of `lesions` into which no square of `side` pixels fits.

    Opening the grey levels opens the mask at every threshold, and keeps its outline smooth.
    """
    if side <= 1:
        return maps
    from scipy import ndimage  # Most models need not wait for it.

    def opened(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        return arrays | {name: ndimage.grey_opening(arrays[name], side) for name in lesions}

    return Maps(opened(maps.probabilities), opened(maps.margins))


def clean_anatomy(maps: Maps) -> Maps:
    """Removes the small connected components of the lungs, the heart and the clavicles.

    Only the margins change. The probabilities still count against the film's quality.
    """
    margins = dict(maps.margins)
    for name in margins.keys() & SOLID:
        mask = margins[name] > 0
        if (kept := remove_small_components(mask)) is not mask:
            margins[name] = np.where(kept == mask, margins[name], -0.5)
    return Maps(maps.probabilities, margins)


def threshold(maps: Maps) -> dict[str, np.ndarray]:
    """Returns the boolean mask (S, S) of each structure, and of each union of two sides."""
    return with_unions({name: margin > 0 for name, margin in maps.margins.items()})


def turn_back(maps: Maps, orientation: Orientation) -> Maps:
    """Undoes the turn of the `orientation` in which the film was segmented."""

    def turned(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        return {name: orientation.turn_back(array) for name, array in arrays.items()}

    return Maps(turned(maps.probabilities), turned(maps.margins))


def swap_sides(maps: Maps) -> Maps:
    """Exchanges the left and the right of each pair of structures, for a mirrored film."""

    def swapped(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        return {name: arrays.get(mirror_name(name), own) for name, own in arrays.items()}

    return Maps(swapped(maps.probabilities), swapped(maps.margins))


def masks_on_film(maps: Maps, region: Box, film_shape: tuple[int, ...]) -> dict[str, np.ndarray]:
    """Returns the boolean mask (H, W) of each structure, from `maps` of the film's `region`.

    The margins are enlarged before they are thresholded, so outlines are smooth at full size.
    """
    return {
        name: mask_to_film_grid(margin, region, film_shape) for name, margin in maps.margins.items()
    }
