"""The result of segmenting one film."""

import dataclasses
import functools
from collections.abc import Callable

import numpy as np
from PIL import Image

from jcxr.evaluation.ctr import Measurement, is_enlarged
from jcxr.evaluation.film_labels import FilmLabel
from jcxr.imaging.geometry import reframe
from jcxr.imaging.morphology import Box
from jcxr.imaging.preprocessing import to_film_grid
from jcxr.imaging.structures import side_pairs
from jcxr.inference.lesions import Lesions
from jcxr.inference.measuring import CtrEstimate
from jcxr.io.film import Film
from jcxr.reporting import overlays


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Prediction:
    """Holds what a model found in one film, on the film's own grid.

    Attributes:
        film: the film that was segmented.
        masks: boolean (H, W) by structure, with the union of each pair of sides, such as `lungs`.
        flags: reasons not to trust the result. A flagged film has no CTR.
        notes: what else a reader of the result should know.
        quality: from 0 to 1, and higher where the organs' masks are likelier to be right.
        lesions: a `Lesions` for each structure that is no organ.
        negative: whether the film had to be inverted.
        unknown: the structures of a flagged film whose empty masks rule nothing out.
        labels: a `FilmLabel` for each column that the model has a head for. A blank film has none.
        view: the film's own or, if it states none, the predicted one. That is `UNCLEAR` if the
            model is unsure, and empty if the model cannot tell views apart.
        estimate: the CTR before any flag withheld it, which is for scoring alone.
    """

    film: Film
    masks: dict[str, np.ndarray]
    flags: tuple[str, ...]
    notes: tuple[str, ...]
    quality: float
    lesions: dict[str, Lesions]
    negative: bool
    unknown: tuple[str, ...]
    labels: dict[str, FilmLabel]
    view: str
    estimate: CtrEstimate
    _region: Box
    _grid_probabilities: dict[str, np.ndarray]

    @property
    def known_masks(self) -> dict[str, np.ndarray]:
        """Returns `masks` without the `unknown` ones, so that none wrongly shows an absence."""
        return {name: mask for name, mask in self.masks.items() if name not in self.unknown}

    @property
    def measurement(self) -> Measurement | None:
        """Returns the end points and widths behind the CTR, in pixels, or None if there is none."""
        return None if self.flags else self.estimate.measurement

    @property
    def ctr(self) -> float | None:
        """Returns the cardiothoracic ratio, or None if it was withheld or cannot be measured."""
        return self.measurement.ctr if self.measurement else None

    @property
    def ctr_interval(self) -> tuple[float, float] | None:
        """Returns the range that holds a reader's CTR about nine times in ten.

        It is None if there is no CTR, or if the model has no intervals.
        """
        uncertainty = self.estimate.uncertainty
        if self.ctr is None or uncertainty is None:
            return None
        return self.ctr - uncertainty, self.ctr + uncertainty

    @property
    def enlarged(self) -> bool | None:
        """Says whether the CTR is above 0.50. It is None with no CTR, or a `view` that is not PA.

        An empty view counts as PA.
        """
        return None if self.ctr is None else is_enlarged(self.ctr, self.view)

    @functools.cached_property
    def probabilities(self) -> dict[str, np.ndarray]:
        """Returns float32 maps (H, W) from 0 to 1, under the same names as `masks`.

        They are enlarged when first asked for, and are zero outside the region that the model saw.
        A union has the larger value of its sides. Small components are still in them, and a shape
        model has not moved them, so a mask can differ from its probabilities above 0.5.
        """
        shape = self.film.pixels.shape
        return self._mapped(lambda grid: to_film_grid(grid, self._region, shape).clip(0, 1))

    def resampled(self, region: Box, size: int) -> dict[str, np.ndarray]:
        """Returns `probabilities` within a region of the film, stretched to (size, size).

        Args:
            region: slices of the film's rows and columns.
        """
        return self._mapped(lambda grid: reframe(grid, self._region, region, size))

    def _mapped(self, resample: Callable[[np.ndarray], np.ndarray]) -> dict[str, np.ndarray]:
        maps = {name: resample(grid) for name, grid in self._grid_probabilities.items()}
        for union, (left, right) in side_pairs(maps).items():
            maps.setdefault(union, np.maximum(maps[left], maps[right]))
        return {name: maps[name] for name in self.masks}

    @property
    def heat(self) -> dict[str, np.ndarray]:
        """Returns the heat map of each kind of lesion: float32 (H, W), from 0 to 1."""
        return {name: found.heat for name, found in self.lesions.items()}

    def overlay(self, *, longest_side: int | None = None) -> Image.Image:
        """Draws the outlines, the heat maps and the CTR's widths on the film.

        Args:
            longest_side: of the picture, in pixels. By default it has the film's own size.

        Returns:
            An RGB image, which a notebook shows and `.save(path)` writes.
        """
        return overlays.draw_prediction(
            self.film, self.masks, self.measurement, self.heat, longest_side=longest_side
        )

    def __repr__(self) -> str:
        ctr = None if self.ctr is None else round(self.ctr, 4)
        return (
            f"Prediction(masks={list(self.masks)}, ctr={ctr}, quality={self.quality:.2f}, "
            f"flags={self.flags}, notes={self.notes})"
        )
