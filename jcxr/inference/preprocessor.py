"""Takes a film to a network's input. Training and prediction share this path."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jcxr.imaging.morphology import Box
from jcxr.imaging.preprocessing import Preprocessing
from jcxr.imaging.structures import Masks
from jcxr.inference.context import FilmContext

_WIDER_MARGIN = 3  # How many times wider the margin of a second attempt's crop is.


class LungPrediction(NamedTuple):
    """Holds what a lung model found, for another model that crops or masks by the lungs.

    Attributes:
        lungs: `left_lung` and `right_lung`, from `separate_lungs`. Empty if there are flags.
        negative, flags, notes, quality: as in `Prediction`.
    """

    lungs: Masks
    negative: bool = False
    flags: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    quality: float = 0


class NetworkInput(NamedTuple):
    """Holds the image that a segmenter is given.

    Attributes:
        region: the rows and columns of the film that it shows.
        image: float32 (S, S), from 0 to 1.
    """

    region: Box
    image: np.ndarray


@dataclasses.dataclass(frozen=True)
class Preprocessor:
    """Applies a `Preprocessing`, with the lung model and the bone model that its steps need.

    Equal preprocessors give equal inputs, so a context computes those once.

    Attributes:
        find_lungs: runs the lung model, if there is one.
        find_bones: runs the bone model, if there is one. It maps the film's pixels, with bone
            bright, to the bones' share of them over the whole film, at any size.
    """

    preprocessing: Preprocessing
    find_lungs: Callable[[FilmContext], LungPrediction] | None = None
    find_bones: Callable[[np.ndarray], np.ndarray] | None = None

    def __call__(self, context: FilmContext, *, invert: bool = False) -> NetworkInput:
        """Crops, resizes and normalises a film. Lungs that are in doubt crop and mask nothing.

        Args:
            invert: whether to take the film for a negative. The region is the same either way.
        """
        return context.cached(_preprocess, self, invert)

    def lung_prediction(self, context: FilmContext) -> LungPrediction:
        """Returns what the lung model finds. Without one, that has no lungs, flags or notes."""
        if self.find_lungs is None:
            return LungPrediction({})
        return (context.first_attempt or context).cached(self.find_lungs)


def _preprocess(context: FilmContext, preprocessor: Preprocessor, invert: bool) -> NetworkInput:
    found = preprocessor.lung_prediction(context)
    pixels = 1 - context.film.pixels if found.negative else context.film.pixels
    lungs = np.maximum(*found.lungs.values()) if found.lungs else None
    bones = preprocessor.find_bones(pixels) if preprocessor.find_bones else None

    preprocessing = preprocessor.preprocessing
    if context.first_attempt:
        margin = _WIDER_MARGIN * preprocessing.margin
        preprocessing = dataclasses.replace(preprocessing, margin=margin)
    region = preprocessing.region(pixels, lungs)
    if invert:
        pixels, bones = 1 - pixels, None if bones is None else -bones
    return NetworkInput(region, preprocessing.image(pixels, region, lungs, bones))
