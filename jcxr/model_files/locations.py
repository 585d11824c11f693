"""Which file holds the model that a user names."""

import os
from pathlib import Path

import jcxr
from jcxr.errors import InputError

DEFAULT = "default"
BONES = "bones"
UNSUPERVISED = ("unsupervised", "unsupervised:paper", "otsu", "fcm")
NAME_IN_RUN = "model.safetensors"


def is_bundled(model: str | os.PathLike[str]) -> bool:
    """Whether `model` is the name of one that comes with jcxr."""
    return model in (DEFAULT, BONES, *UNSUPERVISED)


def locate(model: str | os.PathLike[str]) -> Path:
    """A bundled model for the text of its name, the model in a folder, or else the file."""
    if model in (DEFAULT, BONES):
        return Path(jcxr.__file__).parent / "weights" / f"{model}.safetensors"
    path = Path(model)
    if path.is_dir() and not (path / NAME_IN_RUN).exists():
        raise InputError(
            f"{path} holds no {NAME_IN_RUN}. Give a run that has reached a validation."
        )
    if not path.exists():
        raise InputError(
            f"There is no model {path}. Give a run folder, a .safetensors file, or one of "
            f"{', '.join((DEFAULT, BONES, *UNSUPERVISED))}."
        )
    return path / NAME_IN_RUN if path.is_dir() else path
