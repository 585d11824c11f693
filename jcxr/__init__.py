"""Chest X-ray segmentation and the cardiothoracic ratio.

>>> result = jcxr.load("default").predict("film.dcm")
>>> result.masks["heart"], result.ctr, result.flags, result.overlay()

>>> run = jcxr.train("compact:quick", data=["my_data"], workdir="my_run")
>>> jcxr.evaluate(run.model, data=["other_data"]).summary
"""

import importlib
from typing import TYPE_CHECKING, Any

from jcxr.errors import InputError, JcxrError
from jcxr.runtime.forks import watch_for_forks

if TYPE_CHECKING:
    from jcxr import config, metrics
    from jcxr.api import evaluate, get_config, load, train
    from jcxr.evaluation.film_labels import FilmLabel
    from jcxr.inference.lesions import Lesions
    from jcxr.inference.prediction import Prediction
    from jcxr.io.film import Film
    from jcxr.io.reader import read
    from jcxr.methods.bone_suppression import Suppression
    from jcxr.model_files.model import Model
    from jcxr.models.catalogue import add_network
    from jcxr.workflows.evaluate.scoring import Scores
    from jcxr.workflows.train.job import Run

__all__ = [
    "Film",
    "FilmLabel",
    "InputError",
    "JcxrError",
    "Lesions",
    "Model",
    "Prediction",
    "Run",
    "Scores",
    "Suppression",
    "add_network",
    "config",
    "evaluate",
    "get_config",
    "load",
    "metrics",
    "read",
    "train",
]

_SUBMODULES = ("config", "metrics")
_MODULE_OF = {
    "Film": "io.film",
    "FilmLabel": "evaluation.film_labels",
    "Lesions": "inference.lesions",
    "Model": "model_files.model",
    "Prediction": "inference.prediction",
    "Run": "workflows.train.job",
    "Scores": "workflows.evaluate.scoring",
    "Suppression": "methods.bone_suppression",
    "add_network": "models.catalogue",
    "evaluate": "api",
    "get_config": "api",
    "load": "api",
    "read": "io.reader",
    "train": "api",
}

watch_for_forks()  # A worker may be forked before any other part of jcxr is imported.

if not TYPE_CHECKING:  # Type checkers would accept any name at all.

    def __getattr__(name: str) -> Any:
        """Imports a name on first use, so that `jcxr --help` does not wait for JAX."""
        if name in _SUBMODULES:
            return importlib.import_module(f"jcxr.{name}")
        if name not in _MODULE_OF:
            raise AttributeError(f"module 'jcxr' has no attribute {name!r}")
        return getattr(importlib.import_module(f"jcxr.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
