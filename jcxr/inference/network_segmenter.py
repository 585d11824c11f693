"""Runs a trained network."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from jcxr.data.film_checks import CHECKS
from jcxr.evaluation.film_labels import FilmLabel
from jcxr.inference.context import FilmContext
from jcxr.inference.options import PredictOptions
from jcxr.inference.orientation import Orientation, orientations_to_try
from jcxr.inference.preprocessor import NetworkInput, Preprocessor
from jcxr.inference.segmenter import Segmentation
from jcxr.inference.tta import average_augmented
from jcxr.models.film_heads import Outputs, class_probabilities
from jcxr.models.layers import Layers
from jcxr.models.network import Network, Variables
from jcxr.ops.platforms import prediction_devices, without_x64

# Maps one preprocessed image (S, S) to maps (K, S, S) and each head's (classes,), all in float32.
CompiledForward = Callable[[np.ndarray], Outputs]


def forward(
    network: Network, options: PredictOptions, variables: Variables, images: jax.Array
) -> Outputs:
    """Maps preprocessed `images` (N, S, S) to probabilities (N, K, S, S), and those of any heads.

    This is the network, its activation and its test-time augmentation, as an ONNX file has them.
    """
    module = network.module(Layers())
    labels = {}

    def probabilities(copies: jax.Array) -> jax.Array:
        """Is called once, with all the augmented copies of `images` one after another."""
        logits: Any = module.apply(variables, copies[..., None])
        for head in network.heads:
            of_copies = class_probabilities(head, logits.labels[head.column])
            of_copies = of_copies.reshape(-1, len(images), len(head.classes))
            # A mirror image has the opposite tilt and turn, and a shifted one may be cut off.
            labels[head.column] = of_copies[0] if head in CHECKS else of_copies.mean(0)
        return network.probabilities(logits.maps if network.heads else logits)

    maps = average_augmented(probabilities, images, network.structures.names, options)
    return Outputs(maps, labels)


@without_x64()
def compile_forward(
    network: Network, options: PredictOptions, variables: Variables, size: int
) -> CompiledForward:
    """Compiles `forward` for one image of `size` pixels a side. Films of all sizes share it.

    The result may be called from several threads. Calls take turns among the devices.
    """
    function = jax.jit(functools.partial(forward, network, options))
    blank = np.zeros((1, size, size), np.float32)
    programs = []
    for device in prediction_devices():
        placed = jax.device_put(variables, device)
        programs.append(functools.partial(function.lower(placed, blank).compile(), placed))
    calls = itertools.count()

    def run(image: np.ndarray) -> Outputs:
        program = programs[next(calls) % len(programs)]
        return jax.tree.map(lambda x: np.asarray(x)[0], program(image[None]))

    return run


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
