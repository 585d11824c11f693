"""From what a user calls a model to something that predicts."""

from jcxr.errors import InputError
from jcxr.imaging.preprocessing import Preprocessing
from jcxr.inference.network_segmenter import NeuralSegmenter
from jcxr.inference.preprocessor import Preprocessor
from jcxr.inference.segmenter import Segmenter
from jcxr.methods.bone_suppression import BoneSuppressor
from jcxr.methods.ensemble import EnsembleSegmenter
from jcxr.model_files.contents import (
    Ensemble,
    StoredModel,
    TrainedNetwork,
    UnsupervisedMethod,
    suppresses_bones,
)
from jcxr.model_files.locations import DEFAULT
from jcxr.model_files.serialization import Location, read_model
from jcxr.runtime.compilation_cache import cache_compilations


def load(model: Location = DEFAULT) -> Segmenter | BoneSuppressor:
    """Opens a run folder, an ensemble's folder, a model file, or a model that comes with jcxr.

    Raises:
        InputError: if it is none of them, or is damaged.
    """
    cache_compilations()
    return build(read_model(model))


def build(found: StoredModel) -> Segmenter | BoneSuppressor:
    if isinstance(found, TrainedNetwork) and suppresses_bones(found):
        return BoneSuppressor(found)
    return Builder().segmenter(found)


def read_segmenter(model: Location) -> StoredModel:
    if suppresses_bones(found := read_model(model)):
        raise InputError(f"{model} suppresses bones. Give a model that makes masks.")
    return found


class Builder:
    """Compiles a model once, however many others use it, so that they share its work on a film."""

    def __init__(self) -> None:
        self._segmenters: dict[StoredModel, Segmenter] = {}
        self._suppressors: dict[TrainedNetwork, BoneSuppressor] = {}

    def segmenter(self, model: StoredModel) -> Segmenter:
        if model in self._segmenters:
            return self._segmenters[model]
        if isinstance(model, UnsupervisedMethod):
            from jcxr.methods.unsupervised.segmenter import UnsupervisedSegmenter  # And skimage.

            return self._segmenters.setdefault(model, UnsupervisedSegmenter(model))
        if isinstance(model, Ensemble):
            return self._segmenters.setdefault(model, self.ensemble(model))
        chain = self.chain(model.preprocessing, model.lung_model, model.bone_model)
        return self._segmenters.setdefault(model, NeuralSegmenter(model, chain))

    def ensemble(self, ensemble: Ensemble) -> EnsembleSegmenter:
        return EnsembleSegmenter(ensemble, [self.segmenter(each) for each in ensemble.members])

    def chain(
        self, preprocessing: Preprocessing, lungs: StoredModel | None, bones: TrainedNetwork | None
    ) -> Preprocessor:
        if bones and bones not in self._suppressors:
            self._suppressors[bones] = BoneSuppressor(bones)
        return Preprocessor(
            preprocessing,
            self.segmenter(lungs).find_chest if lungs else None,
            self._suppressors[bones].find_bones if bones else None,
        )
