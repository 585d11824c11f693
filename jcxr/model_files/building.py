"""Compiles the contents of a model file into something that predicts.

Each kind of model imports what it alone needs, so that the others start sooner.
"""

import functools

import numpy as np

from jcxr.imaging.preprocessing import Preprocessing
from jcxr.imaging.structures import Masks
from jcxr.inference.pipeline import Pipeline
from jcxr.inference.preprocessor import Preprocessor
from jcxr.methods.bone_suppression import BoneSuppressor
from jcxr.model_files.contents import (
    Ensemble,
    StoredModel,
    TrainedNetwork,
    UnsupervisedMethod,
    suppresses_bones,
)

Predictor = Pipeline | BoneSuppressor


class Builder:
    """Compiles each model once, however many others use it, so that they share its work."""

    def __init__(self) -> None:
        self._pipelines: dict[StoredModel, Pipeline] = {}
        self._suppressors: dict[TrainedNetwork, BoneSuppressor] = {}

    def predictor(self, model: StoredModel) -> Predictor:
        """Compiles a model of any kind."""
        if isinstance(model, TrainedNetwork) and suppresses_bones(model):
            return self._suppressor(model)
        return self.pipeline(model)

    def pipeline(self, model: StoredModel) -> Pipeline:
        """Compiles a model that makes masks."""
        if model not in self._pipelines:
            self._pipelines[model] = self._new_pipeline(model)
        return self._pipelines[model]

    def preprocessor(
        self,
        preprocessing: Preprocessing,
        lung_model: StoredModel | None,
        bone_model: TrainedNetwork | None,
    ) -> Preprocessor:
        """Compiles the models that `preprocessing` calls on, and joins them to it."""
        return Preprocessor(
            preprocessing,
            find_lungs=self.pipeline(lung_model).find_lungs if lung_model else None,
            find_bones=self._suppressor(bone_model).find_bones if bone_model else None,
        )

    def _new_pipeline(self, model: StoredModel) -> Pipeline:
        if isinstance(model, UnsupervisedMethod):
            from jcxr.methods.unsupervised.segmenter import unsupervised_pipeline

            return unsupervised_pipeline(model.name)
        if isinstance(model, Ensemble):
            from jcxr.methods.ensemble import ensemble_pipeline

            members = [self.pipeline(member) for member in model.members]
            return ensemble_pipeline(members, model.method, model.variables)
        from jcxr.inference.network_segmenter import NetworkSegmenter

        preprocessor = self.preprocessor(model.preprocessing, model.lung_model, model.bone_model)
        return Pipeline(
            NetworkSegmenter(model.network, model.options, model.variables, preprocessor),
            preprocessor,
            remove_small_components=model.options.remove_specks,
            opening=model.options.opening,
            refine=functools.partial(_refine_by_shapes, model) if model.shapes else None,
            interval_scale=model.interval_scale,
        )

    def _suppressor(self, model: TrainedNetwork) -> BoneSuppressor:
        if model not in self._suppressors:
            from jcxr.inference.forward import compile_forward

            size = model.preprocessing.size
            forward = compile_forward(model.network, model.options, model.variables, size)
            self._suppressors[model] = BoneSuppressor(forward, model.preprocessing)
        return self._suppressors[model]


def _refine_by_shapes(model: TrainedNetwork, masks: Masks, pixels: np.ndarray) -> Masks:
    """Applies a model's shapes within the film's borders, which is where they were learned."""
    from jcxr.methods import shape_model

    region = model.preprocessing.region(pixels)
    cropped = {name: mask[region] for name, mask in masks.items()}
    refined = {}
    for name, mask in shape_model.refine(model.shapes, cropped, pixels[region]).items():
        refined[name] = masks[name].copy()
        refined[name][region] = mask
    return refined
