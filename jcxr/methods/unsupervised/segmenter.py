"""Runs a method without weights as a segmenter."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from jcxr.data.film_labels import Head
from jcxr.imaging.morphology import bounding_box
from jcxr.imaging.preprocessing import Preprocessing
from jcxr.imaging.structures import Structures
from jcxr.inference.context import FilmContext
from jcxr.inference.flagging import FlagWording
from jcxr.inference.orientation import Orientation
from jcxr.inference.pipeline import Pipeline
from jcxr.inference.preprocessor import NetworkInput, Preprocessor
from jcxr.inference.segmenter import Segmentation
from jcxr.methods.unsupervised import baselines, basins, paper, plausibility
from jcxr.methods.unsupervised.stages import Method, StageFailure, is_negative, with_body_crop

# Each method, with the side of the square image that it works on.
_METHODS: dict[str, tuple[Method, int]] = {
    "unsupervised": (basins.segment, basins.SIDE),
    "unsupervised:paper": (with_body_crop(paper.segment), paper.SIDE),
    "otsu": (with_body_crop(baselines.otsu), baselines.SIDE),
    "fcm": (with_body_crop(baselines.fcm), baselines.SIDE),
}
_MIN_FILM_SIDE = 32


class UnsupervisedSegmenter:
    """Segments both lungs by the method called `name`. It is a `Segmenter`."""

    structures = Structures(("left_lung", "right_lung"))
    heads: tuple[Head, ...] = ()

    def __init__(self, name: str) -> None:
        self._method, side = _METHODS[name]
        self.preprocessor = Preprocessor(Preprocessing(side, clip_percent=1, trim_borders=True))

    def preprocess(self, context: FilmContext) -> NetworkInput:
        """Trims the film's borders, resizes it and stretches its contrast."""
        return self.preprocessor(context)

    def orientations(self, context: FilmContext) -> Sequence[Orientation]:
        """Lists the film as it is and its negative, likelier first.

        Negatives are rare, so a film that looks like one is taken for one only if it has lungs.
        """
        as_stored, inverted = Orientation(), Orientation(negative=True)
        looks_negative = is_negative(self.preprocess(context).image)
        if looks_negative and not context.cached(self.segment, inverted).failure:
            return [inverted, as_stored]
        return [as_stored, inverted]

    def segment(self, context: FilmContext, orientation: Orientation) -> Segmentation:
        """Runs the method, and keeps a picture of each stage as far as it came."""
        image = orientation.apply(self.preprocess(context).image)
        pictures = {"inverted, stretched" if orientation.negative else "stretched": image}
        probabilities = np.zeros((2, *image.shape), np.float32)
        failure = ""
        try:
            if min(context.film.pixels.shape) < _MIN_FILM_SIDE:
                raise StageFailure("contrast stretch", f"a side has under {_MIN_FILM_SIDE} pixels")
            right, left = self._method(image, pictures)
            pictures["lungs"] = image + (right | left) / np.float32(2)
            for probability, lung in zip(probabilities, (left, right), strict=True):
                box = bounding_box(lung)  # A blur within it keeps the enlarged outline smooth.
                probability[box] = ndimage.uniform_filter(lung[box], 3, np.float32, "constant")
            plausibility.check(image, right, left)
        except StageFailure as reason:
            failure = str(reason)
        return Segmentation(probabilities, probabilities - 0.5, failure, pictures)


def unsupervised_pipeline(name: str) -> Pipeline:
    """Returns the pipeline of an `UnsupervisedSegmenter`, whose flags name the stage at fault."""
    segmenter = UnsupervisedSegmenter(name)
    return Pipeline(
        segmenter,
        segmenter.preprocessor,
        remove_small_components=False,  # Each lung is one component.
        empty_is_unknown=True,
        wording=FlagWording(
            blank=str(StageFailure("contrast stretch", "the film is blank")),
            prefix=f'The stage "{plausibility.STAGE}" gave up. ',
        ),
    )
