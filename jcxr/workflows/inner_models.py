"""The lung model and the bone model that a run stores within its own."""

from jcxr.errors import InputError
from jcxr.imaging.preprocessing import Preprocessing
from jcxr.imaging.structures import Structures, and_unions
from jcxr.inference.loading import read_segmenter
from jcxr.inference.locations import DEFAULT
from jcxr.inference.model import Model, Stored, suppresses_bones
from jcxr.inference.model_file import read_model, read_network

_OF_THE_LUNGS = {"lesion", "infiltration", "opacity"}


def read(
    preprocessing: Preprocessing, lung_model: str, bone_model: str
) -> tuple[Stored | None, Model | None]:
    lungs = (
        read_segmenter(lung_model or DEFAULT) if lung_model or preprocessing.needs_lungs else None
    )
    if lungs and "lungs" not in and_unions(lungs.structures.names):
        raise InputError(
            f"{lung_model} finds {', '.join(lungs.structures.names)}, and not both lungs. "
            f"Set lung_model to one that does, such as {DEFAULT}."
        )
    bones = read_network(bone_model) if preprocessing.needs_bones else None
    if bones and not suppresses_bones(bones):
        raise InputError(f"{bone_model} makes masks. Set bone_model to a run of bone_suppression.")
    return lungs, bones


def implied_lung_model(outputs: Structures) -> Stored | None:
    """Without lungs to look in, a model would call any picture free of their lesions."""
    wanted = _OF_THE_LUNGS & {*outputs.names} and "lungs" not in outputs.supervised
    return read_model(DEFAULT) if wanted else None
