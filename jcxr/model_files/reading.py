"""Reads model files. Reading one runs no code."""

import hashlib

import safetensors

from jcxr.errors import InputError
from jcxr.model_files import migrations
from jcxr.model_files.contents import (
    Ensemble,
    StoredModel,
    TrainedNetwork,
    UnsupervisedMethod,
    suppresses_bones,
)
from jcxr.model_files.locations import UNSUPERVISED, Location, locate

# What a damaged file, or a description that is not true, can raise.
_DAMAGE = (
    safetensors.SafetensorError,
    ArithmeticError,
    AttributeError,
    LookupError,
    RecursionError,
    TypeError,
    ValueError,
)


def read_model(model: Location) -> StoredModel:
    """Reads a model file, the model of a run's or an ensemble's folder, or a bundled one.

    Raises:
        InputError: if there is no such model, or its file is damaged or from a newer jcxr.
    """
    if model in UNSUPERVISED:
        return UnsupervisedMethod(str(model))
    from jcxr.model_files.unpacking import unpack_file  # Those methods need not wait for JAX.

    path = locate(model)
    try:
        return unpack_file(path)
    except _DAMAGE as error:
        raise InputError(
            f"{path} is damaged or is not a jcxr model ({error}). Make one with `jcxr export`."
        ) from None


def read_network(model: Location) -> TrainedNetwork:
    """Reads a model as `read_model` does, and refuses any that is not one trained network."""
    found = read_model(model)
    if isinstance(found, UnsupervisedMethod):
        raise InputError(f"{model} has no network, and this takes one. Give a trained model.")
    if isinstance(found, Ensemble):
        raise InputError(f"{model} is an ensemble, and this takes one network. Give a member.")
    return found


def read_segmenter(model: Location) -> StoredModel:
    """Reads a model as `read_model` does, and refuses any that makes no masks."""
    found = read_model(model)
    if suppresses_bones(found):
        raise InputError(f"{model} suppresses bones. Give a model that makes masks.")
    return found


def file_digest(model: Location) -> str:
    """Returns 16 hexadecimal digits of the SHA-256 of a model's file, in whatever format it is.

    Runs and studies record it, to notice if a model that they depend on has changed.
    """
    if model in UNSUPERVISED:
        content = migrations.first_file_of_method(str(model))
    else:
        content = locate(model).read_bytes()
    return hashlib.sha256(content).hexdigest()[:16]
