"""A trained network as a segmenter."""

from typing import Any

import jax
import numpy as np

from jcxr.inference.model_file import Model
from jcxr.inference.segmenter import Segmenter
from jcxr.io.film import Film
from jcxr.models.layers import Layers


class NeuralSegmenter(Segmenter):
    """Films of every size share one compiled program, which runs in float32."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.structures = model.network.structures.names
        self.remove_specks = model.remove_specks
        self.synthetic = model.synthetic
        self.split_seed = model.split_seed
        module, size = model.network.module(Layers()), model.preprocessing.size

        @jax.jit
        def forward(variables: dict, image: jax.Array) -> jax.Array:
            logits: Any = module.apply(variables, image[None, ..., None])
            return model.network.probabilities(logits)[0]

        self._variables = jax.device_put(model.variables)
        self._forward = forward.lower(self._variables, np.zeros((size, size), np.float32)).compile()

    def probabilities(self, film: Film) -> np.ndarray:
        preprocessing = self.model.preprocessing
        small = np.asarray(self._forward(self._variables, preprocessing.image(film.pixels)))
        return np.stack([preprocessing.undo(plane, film.pixels.shape) for plane in small])

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        return self.model.network.decide(probabilities)
