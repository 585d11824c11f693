"""The stages of prediction that are particular to lesions."""

import dataclasses
import functools
from collections.abc import Callable

import numpy as np

from jcxr.evaluation import zones
from jcxr.imaging.geometry import coverage
from jcxr.imaging.morphology import Box
from jcxr.imaging.preprocessing import to_film_grid
from jcxr.imaging.structures import Masks, side_pairs
from jcxr.inference.quality import midline

_COARSE_GRID = (256, 256)  # Lungs and lesions are compared at this size, whatever the film's.


@dataclasses.dataclass(frozen=True, eq=False)
class Lesions:
    """Holds what was found of one kind of lesion.

    Attributes:
        score: the highest probability, on the network's grid. It ranks films.
        shares: the fraction of each lung and zone that the mask covers, by names such as
            `right_upper`. It is empty if the film is flagged, or no lungs were found.
    """

    score: float
    shares: dict[str, float]
    _draw_heat: Callable[[], np.ndarray] = dataclasses.field(repr=False)

    @functools.cached_property
    def heat(self) -> np.ndarray:
        """Returns the heat map: float32 (H, W) from 0 to 1, higher where a lesion is likelier."""
        return self._draw_heat()


def describe_lesions(
    probability: np.ndarray, region: Box, mask: np.ndarray, lungs: Masks
) -> Lesions:
    """Scores and locates one kind of lesion.

    Args:
        probability: (S, S), over the film's `region`.
        mask: boolean (H, W), on the film's grid.
        lungs: from `separate_lungs`, or empty if there are none to be trusted.
    """
    shares = zones.covered_fractions(on_coarse_grid(mask), lungs) if lungs else {}
    draw_heat = functools.partial(to_film_grid, probability, region, mask.shape)
    return Lesions(float(probability.max()), shares, draw_heat)


def separate_lungs(masks: Masks) -> dict[str, np.ndarray]:
    """Returns how much of each pixel of a coarse grid each lung covers, from 0 to 1.

    If `masks` have only the two lungs together, those are parted at their midline.
    """
    if "lungs" in side_pairs(masks):
        return {name: on_coarse_grid(masks[name]) for name in ("left_lung", "right_lung")}
    both = on_coarse_grid(masks["lungs"])
    is_left = np.arange(_COARSE_GRID[1]) >= midline(both > 0)
    return {"left_lung": both * is_left, "right_lung": both * ~is_left}


def is_cut_off(mask: np.ndarray, region: Box, film_shape: tuple[int, ...]) -> bool:
    """Says whether a `mask` of the film's `region` reaches an edge past which the film goes on."""
    rows, columns = region
    height, width = film_shape
    return bool(
        (rows.start > 0 and mask[0].any())
        or (rows.stop < height and mask[-1].any())
        or (columns.start > 0 and mask[:, 0].any())
        or (columns.stop < width and mask[:, -1].any())
    )


def on_coarse_grid(mask: np.ndarray) -> np.ndarray:
    """Returns how much of each pixel of that coarse grid a boolean `mask` covers."""
    return coverage(mask, _COARSE_GRID) / np.float32(255)
