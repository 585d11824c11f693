"""The protocol that networks, ensembles and methods without weights all follow."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from jcxr.data.film_labels import Head
from jcxr.evaluation.film_labels import FilmLabel
from jcxr.imaging.structures import Structures
from jcxr.inference.context import FilmContext
from jcxr.inference.orientation import Orientation
from jcxr.inference.preprocessor import NetworkInput


class Segmentation(NamedTuple):
    """Holds a segmenter's output, on its square grid and in the orientation that it was shown.

    Attributes:
        probabilities: float32 (K, S, S), for the K structures.
        margins: float32 (K, S, S), from -0.5 to 0.5 and positive within each structure's mask.
            They are `probabilities - 0.5`, unless classes compete for each pixel.
        failure: why the segmenter gave up, if it did. It becomes the film's flag.
        pictures: its intermediate images by title, if it has any to show.
        labels: what each of its film-level heads says, by column.
    """

    probabilities: np.ndarray
    margins: np.ndarray
    failure: str = ""
    pictures: Mapping[str, np.ndarray] | None = None
    labels: Mapping[str, FilmLabel] = {}


class Segmenter(Protocol):
    """Maps films to probabilities. It may be called from several threads.

    All else in a prediction is done by `Pipeline`, alike for every segmenter.
    """

    structures: Structures
    heads: tuple[Head, ...]

    def preprocess(self, context: FilmContext) -> NetworkInput:
        """Returns the region of the film that is segmented, and the square image of it."""

    def orientations(self, context: FilmContext) -> Sequence[Orientation]:
        """Lists the orientations that are worth trying, likeliest first."""

    def segment(self, context: FilmContext, orientation: Orientation) -> Segmentation:
        """Segments the preprocessed image in one orientation."""
