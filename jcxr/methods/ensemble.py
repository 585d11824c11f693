"""Combines the outputs of several segmenters, pixel by pixel."""

import functools
from collections.abc import Sequence

import jax
import numpy as np

from jcxr.data.film_labels import shared_heads
from jcxr.evaluation.film_labels import FilmLabel
from jcxr.imaging.geometry import reframe
from jcxr.imaging.morphology import enclosing_box
from jcxr.inference.context import FilmContext
from jcxr.inference.orientation import Orientation, orientations_to_try
from jcxr.inference.pipeline import Pipeline
from jcxr.inference.preprocessor import NetworkInput
from jcxr.inference.segmenter import Segmentation
from jcxr.methods import stacking
from jcxr.models.outputs import Variables

_combine = jax.jit(stacking.combine, static_argnums=0)


class EnsembleSegmenter:
    """Segments films with several members of the same structures. It is a `Segmenter`.

    Each member preprocesses the film in its own way. Their outputs are combined on the finest of
    their grids, over a region that holds all of theirs.

    Args:
        method: one of `stacking.METHODS`.
        variables: the weights of that method, if it has any.

    Attributes:
        preprocessor: that of the first member with a lung model, or else of the first member.
        heads: the film-level heads that all members share, whose probabilities are averaged.
    """

    def __init__(self, members: Sequence[Pipeline], method: str, variables: Variables) -> None:
        preprocessors = [member.preprocessor for member in members]
        self.structures = members[0].structures
        self.preprocessor = max(preprocessors, key=lambda each: bool(each.find_lungs))
        self._members = [member.segmenter for member in members]
        self.heads = shared_heads([member.heads for member in self._members])
        self._size = max(each.preprocessing.size for each in preprocessors)
        self._combine = functools.partial(_combine, method, variables)

    def preprocess(self, context: FilmContext) -> NetworkInput:
        """Returns the region that holds every member's, with one member's image laid on it."""
        return context.cached(self._preprocess)

    def orientations(self, context: FilmContext) -> Sequence[Orientation]:
        """Lists the same orientations for every film."""
        return orientations_to_try(self.structures)

    def segment(self, context: FilmContext, orientation: Orientation) -> Segmentation:
        """Runs each member in `orientation`, and combines their outputs."""
        combined = np.asarray(self._combine(self.member_outputs(context, orientation)[None]))[0]
        probabilities = np.rot90(combined, orientation.turns, (1, 2))
        own = [context.cached(member.segment, orientation).labels for member in self._members]
        labels = {
            head.column: FilmLabel(head, np.mean([each[head.column].scores for each in own], 0))
            for head in self.heads
        }
        return Segmentation(probabilities, probabilities - 0.5, labels=labels)

    def member_outputs(self, context: FilmContext, orientation: Orientation) -> np.ndarray:
        """Returns each member's margins plus 0.5, (members, K, S, S), as the film is stored.

        A member's output is zero outside its own region.
        """
        region = self.preprocess(context).region
        outputs = []
        for member in self._members:
            margins = context.cached(member.segment, orientation).margins
            output = orientation.turn_back(margins + 0.5)
            outputs.append(reframe(output, member.preprocess(context).region, region, self._size))
        return np.stack(outputs)

    def _preprocess(self, context: FilmContext) -> NetworkInput:
        region = enclosing_box([member.preprocess(context).region for member in self._members])
        own = self.preprocessor(context)
        return NetworkInput(region, reframe(own.image, own.region, region, self._size))


def ensemble_pipeline(members: Sequence[Pipeline], method: str, variables: Variables) -> Pipeline:
    """Returns the pipeline of an `EnsembleSegmenter`, post-processed after its members' options."""
    segmenter = EnsembleSegmenter(members, method, variables)
    return Pipeline(
        segmenter,
        segmenter.preprocessor,
        remove_small_components=any(member.remove_small_components for member in members),
        opening=min(member.opening for member in members),
    )
