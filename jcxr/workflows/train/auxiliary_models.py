"""The lung model and the bone model that a run stores within its own."""

from jcxr.errors import InputError
from jcxr.imaging.preprocessing import Preprocessing
from jcxr.imaging.structures import Structures, names_with_unions
from jcxr.model_files.contents import StoredModel, TrainedNetwork, suppresses_bones
from jcxr.model_files.loading import read_segmenter
from jcxr.model_files.locations import DEFAULT
from jcxr.model_files.serialization import read_model, read_network

_OF_THE_LUNGS = {"lesion", "infiltration", "opacity"}


def read(
    preprocessing: Preprocessing, lung_model: str, bone_model: str
) -> tuple[StoredModel | None, TrainedNetwork | None]:
    lungs = (
        read_segmenter(lung_model or DEFAULT) if lung_model or preprocessing.needs_lungs else None
    )
    if lungs and "lungs" not in names_with_unions(lungs.structures.names):
        raise InputError(
            f"{lung_model} finds {', '.join(lungs.structures.names)}, and not both lungs. "
            f"Set lung_model to one that does, such as {DEFAULT}."
        )
    bones = read_network(bone_model) if preprocessing.needs_bones else None
    if bones and not suppresses_bones(bones):
        raise InputError(f"{bone_model} makes masks. Set bone_model to a run of bone_suppression.")
    return lungs, bones


def implied_lung_model(outputs: Structures) -> StoredModel | None:
    """Without lungs to look in, a model would call any picture free of their lesions."""
    wanted = _OF_THE_LUNGS & {*outputs.names} and "lungs" not in outputs.supervised
    return read_model(DEFAULT) if wanted else None
