"""Runs a trained network."""

from collections.abc import Sequence

from jcxr.evaluation.film_labels import FilmLabel
from jcxr.inference.context import FilmContext
from jcxr.inference.forward import compile_forward
from jcxr.inference.options import PredictOptions
from jcxr.inference.orientation import Orientation, orientations_to_try
from jcxr.inference.preprocessor import NetworkInput, Preprocessor
from jcxr.inference.segmenter import Segmentation
from jcxr.models.network import Network
from jcxr.models.outputs import Variables


class NetworkSegmenter:
    """Segments films with one trained network. It is a `Segmenter`."""

    def __init__(
        self,
        network: Network,
        options: PredictOptions,
        variables: Variables,
        preprocessor: Preprocessor,
    ) -> None:
        self.structures = network.structures
        self.heads = network.heads
        self._network = network
        self._preprocessor = preprocessor
        size = preprocessor.preprocessing.size
        self._forward = compile_forward(network, options, variables, size)

    def preprocess(self, context: FilmContext) -> NetworkInput:
        """Preprocesses the film as in training."""
        return self._preprocessor(context)

    def orientations(self, context: FilmContext) -> Sequence[Orientation]:
        """Lists the same orientations for every film."""
        return orientations_to_try(self.structures)

    def segment(self, context: FilmContext, orientation: Orientation) -> Segmentation:
        """Runs the network, with its test-time augmentation."""
        image = self._preprocessor(context, invert=orientation.negative).image
        maps, scores = self._forward(Orientation(orientation.turns).apply(image))
        labels = {head.column: FilmLabel(head, scores[head.column]) for head in self.heads}
        return Segmentation(maps, self._network.margins(maps), labels=labels)
