"""From what a user calls a model to something that predicts."""

from jcxr import runtime
from jcxr.errors import InputError
from jcxr.imaging.preprocessing import Preprocessing
from jcxr.inference.bones import BoneSuppressor
from jcxr.inference.chain import Chain
from jcxr.inference.ensemble import EnsembleSegmenter
from jcxr.inference.locations import DEFAULT
from jcxr.inference.model import Ensemble, Model, Rules, Stored, suppresses_bones
from jcxr.inference.model_file import Location, read_model
from jcxr.inference.neural import NeuralSegmenter
from jcxr.inference.segmenter import Segmenter


def load(model: Location = DEFAULT) -> Segmenter | BoneSuppressor:
    """Opens a run folder, an ensemble's folder, a model file, or a model that comes with jcxr.

    Raises:
        InputError: if it is none of them, or is damaged.
    """
    runtime.cache_compilations()
    return build(read_model(model))


def build(found: Stored) -> Segmenter | BoneSuppressor:
    if isinstance(found, Model) and suppresses_bones(found):
        return BoneSuppressor(found)
    return Builder().segmenter(found)


def read_segmenter(model: Location) -> Stored:
    if suppresses_bones(found := read_model(model)):
        raise InputError(f"{model} suppresses bones. Give a model that makes masks.")
    return found


class Builder:
    """Compiles a model once, however many others use it, so that they share its work on a film."""

    def __init__(self) -> None:
        self._segmenters: dict[Stored, Segmenter] = {}
        self._suppressors: dict[Model, BoneSuppressor] = {}

    def segmenter(self, model: Stored) -> Segmenter:
        if model in self._segmenters:
            return self._segmenters[model]
        if isinstance(model, Rules):
            from jcxr.inference.unsupervised.segmenter import UnsupervisedSegmenter  # And skimage.

            return self._segmenters.setdefault(model, UnsupervisedSegmenter(model))
        if isinstance(model, Ensemble):
            return self._segmenters.setdefault(model, self.ensemble(model))
        chain = self.chain(model.preprocessing, model.lung_model, model.bone_model)
        return self._segmenters.setdefault(model, NeuralSegmenter(model, chain))

    def ensemble(self, ensemble: Ensemble) -> EnsembleSegmenter:
        return EnsembleSegmenter(ensemble, [self.segmenter(each) for each in ensemble.members])

    def chain(
        self, preprocessing: Preprocessing, lungs: Stored | None, bones: Model | None
    ) -> Chain:
        if bones and bones not in self._suppressors:
            self._suppressors[bones] = BoneSuppressor(bones)
        return Chain(
            preprocessing,
            self.segmenter(lungs).find_chest if lungs else None,
            self._suppressors[bones].find_bones if bones else None,
        )
