"""From what a user calls a model to a segmenter."""

import os
from pathlib import Path

from jcxr import runtime
from jcxr.inference.model_file import read_model
from jcxr.inference.neural import NeuralSegmenter
from jcxr.inference.segmenter import Segmenter


def load(model: str | os.PathLike[str]) -> Segmenter:
    """Opens a run folder or a model file.

    Raises:
        InputError: if it is neither, or is damaged.
    """
    runtime.cache_compilations()
    return NeuralSegmenter(read_model(Path(model)))
