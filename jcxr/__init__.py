"""Chest X-ray segmentation and the cardiothoracic ratio.

>>> result = jcxr.load("default").predict(jcxr.read("film.dcm"))
>>> result.masks["heart"], result.ctr, result.flags, result.quality
"""

import importlib
from typing import TYPE_CHECKING, Any

from jcxr.errors import InputError, JcxrError

if TYPE_CHECKING:
    from jcxr.io.film import Film
    from jcxr.io.reader import read
    from jcxr.model_files.loading import load
    from jcxr.models.catalogue import add_network

__all__ = ["Film", "InputError", "JcxrError", "add_network", "load", "read"]

_HOMES = {
    "Film": "io.film",
    "load": "model_files.loading",
    "read": "io.reader",
    "add_network": "models.catalogue",
}


def __getattr__(name: str) -> Any:
    """Imports on first use, so that `jcxr --help` does not wait for JAX."""
    if name not in _HOMES:
        raise AttributeError(f"module 'jcxr' has no attribute {name!r}")
    return getattr(importlib.import_module(f"jcxr.{_HOMES[name]}"), name)
