"""From what a user calls a model to a segmenter."""

import os

from jcxr import runtime
from jcxr.inference.locations import DEFAULT
from jcxr.inference.model_file import read_model
from jcxr.inference.neural import NeuralSegmenter
from jcxr.inference.segmenter import Segmenter


def load(model: str | os.PathLike[str] = DEFAULT) -> Segmenter:
    """Opens a run folder, a model file, or "default", the model that comes with jcxr.

    Raises:
        InputError: if it is none of them, or is damaged.
    """
    runtime.cache_compilations()
    return NeuralSegmenter(read_model(model))
