"""Finds the file of the model that a user names."""

import os
from pathlib import Path

from jcxr.errors import InputError

# The name of a bundled model, the folder of a run or an ensemble, or a model file.
Location = str | os.PathLike[str]

DEFAULT = "default"
BONES = "bones"
UNSUPERVISED = ("unsupervised", "unsupervised:paper", "otsu", "fcm")
NAME_IN_RUN = "model.safetensors"
CHECKPOINTS = "checkpoints"
# Until a run has a model, this says what network its checkpoints are the weights of.
UNTRAINED_IN_RUN = f"{CHECKPOINTS}/untrained.safetensors"


def is_bundled(model: Location) -> bool:
    """Says whether `model` is the name of one that comes with jcxr."""
    return model in (DEFAULT, BONES, *UNSUPERVISED)


def described_model(workdir: Path) -> Path:
    """Returns a run's model file or, until it has one, the untrained one beside its checkpoints."""
    return workdir / (NAME_IN_RUN if (workdir / NAME_IN_RUN).exists() else UNTRAINED_IN_RUN)


def locate(model: Location) -> Path:
    """Returns the file of a bundled model, the model file in a folder, or else `model` itself.

    Raises:
        InputError: if there is no such file.
    """
    if model in (DEFAULT, BONES):
        return Path(__file__).parents[1] / "weights" / f"{model}.safetensors"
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
