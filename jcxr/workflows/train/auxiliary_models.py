"""Reads the lung model and the bone model that a run stores within its own model."""

from jcxr.errors import InputError
from jcxr.imaging.structures import Structures
from jcxr.model_files.contents import StoredModel, TrainedNetwork, suppresses_bones
from jcxr.model_files.locations import DEFAULT
from jcxr.model_files.reading import read_model, read_network, read_segmenter

_LUNG_LESIONS = {"lesion", "infiltration", "opacity"}


def read_lung_model(location: str) -> StoredModel:
    """Reads the model that `config.lung_model` names, and refuses one that finds no lungs."""
    model = read_segmenter(location)
    if "lungs" not in model.structures.supervised:
        raise InputError(
            f"{location} finds {', '.join(model.structures.names)}, and not both lungs. "
            f"Set lung_model to one that does, such as {DEFAULT}."
        )
    return model


def read_bone_model(location: str) -> TrainedNetwork:
    """Reads the model that `config.bone_model` names, and refuses one that makes masks."""
    model = read_network(location)
    if not suppresses_bones(model):
        raise InputError(f"{location} makes masks. Set bone_model to a run of bone_suppression.")
    return model


def implied_lung_model(structures: Structures) -> StoredModel | None:
    """Returns the bundled model if `structures` have lesions of the lungs, and not the lungs.

    Without lungs to look in, a model would call any picture free of those lesions.
    """
    if _LUNG_LESIONS.isdisjoint(structures.names) or "lungs" in structures.supervised:
        return None
    return read_model(DEFAULT)
