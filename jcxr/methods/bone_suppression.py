"""Bone suppression by a trained network."""

import numpy as np

from jcxr.imaging import contrast, geometry
from jcxr.imaging.morphology import full_box
from jcxr.inference import flags as cautions
from jcxr.inference.network_segmenter import compile_forward
from jcxr.inference.prediction import Prediction
from jcxr.io.film import Film
from jcxr.model_files.contents import TrainedNetwork


class BoneSuppressor:
    """What the network takes away is enlarged and subtracted, so the film keeps its own detail."""

    structures: tuple[str, ...] = ()
    lesions: tuple[str, ...] = ()

    def __init__(self, model: TrainedNetwork) -> None:
        self.synthetic, self.split_rule = model.synthetic, model.split_rule
        self._preprocessing, self._forward = model.preprocessing, compile_forward(model)

    def find_bones(self, pixels: np.ndarray) -> np.ndarray:
        """A small square over the whole film, in the film's grey levels."""
        size, percent = self._preprocessing.size, self._preprocessing.clip_percent
        region = self._preprocessing.region(pixels)
        small = geometry.resize(pixels[region], (size, size))
        image, (low, high) = contrast.stretch(small, percent), contrast.limits(small, percent)
        bones = (image - self._forward(image)[0]) * np.float32(high - low)
        return geometry.reframe(bones, region, full_box(pixels.shape), size)

    def predict(self, film: Film) -> Prediction:
        bones = geometry.resize(self.find_bones(film.pixels), film.pixels.shape)
        flags = cautions.header_flags(film) if film.pixels.any() else (cautions.BLANK,)
        return Prediction(
            {}, None, flags, (), np.nan, suppressed=np.clip(film.pixels - bones, 0, 1)
        )
