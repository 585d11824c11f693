"""A method without weights as a segmenter."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from jcxr.imaging.morphology import bounding_box
from jcxr.imaging.preprocessing import Preprocessing
from jcxr.inference.preprocessor import FilmContext, Preprocessor
from jcxr.inference.segmenter import Orientation, Segmenter
from jcxr.methods.unsupervised import baselines, basins, paper, plausibility
from jcxr.methods.unsupervised.stages import GaveUp, Method, Sheet, cropped, is_negative
from jcxr.model_files.contents import UnsupervisedMethod

# Each, with the side of the square that it works on.
_METHODS: dict[str, tuple[Method, int]] = {
    "unsupervised": (basins.segment, basins.SIDE),
    "unsupervised:paper": (cropped(paper.segment), paper.SIDE),
    "otsu": (cropped(baselines.otsu), baselines.SIDE),
    "fcm": (cropped(baselines.fcm), baselines.SIDE),
}
_LEAST_SIDE = 32


class UnsupervisedSegmenter(Segmenter):
    blank_flag = str(GaveUp("contrast stretch", "the film is blank"))
    remove_specks = False  # Each lung is one piece.
    gives_up = True

    def __init__(self, rules: UnsupervisedMethod) -> None:
        self._method, side = _METHODS[rules.name]
        self.structures = rules.structures.names
        self.chain = Preprocessor(Preprocessing(side, clip_percent=1, trim_borders=True))

    def poses(self, scene: FilmContext) -> Sequence[Orientation]:
        """Negatives are rare, so one is believed only if lungs are found in it."""
        negative = is_negative(self.view(scene).image)
        negative = negative and not scene.once(self._run, Orientation(negative=True))[1]
        return [Orientation(negative=negative), Orientation(negative=not negative)]

    def infer(self, scene: FilmContext, pose: Orientation) -> np.ndarray:
        return scene.once(self._run, pose)[0]

    def explain(
        self, scene: FilmContext, pose: Orientation, flags: tuple[str, ...]
    ) -> tuple[str, ...]:
        if complaint := scene.once(self._run, pose)[1]:
            return (complaint,)
        return tuple(f'The stage "{plausibility.STAGE}" gave up. {flag}' for flag in flags)

    def stages(self, scene: FilmContext) -> Sheet:
        """A picture of each stage, as far as it came."""
        pose = self._best_look(scene, self.view(scene).image).pose
        return scene.once(self._run, pose)[2]

    def _run(self, scene: FilmContext, pose: Orientation) -> tuple[np.ndarray, str, Sheet]:
        image = pose.of(self.view(scene).image)
        sheet = {"inverted, stretched" if pose.negative else "stretched": image}
        planes = np.zeros((2, *image.shape), np.float32)
        try:
            if min(scene.film.pixels.shape) < _LEAST_SIDE:
                raise GaveUp("contrast stretch", f"a side has under {_LEAST_SIDE} pixels")
            right, left = self._method(image, sheet)
            sheet["lungs"] = image + (right | left) / np.float32(2)
            for plane, lung in zip(planes, (left, right), strict=True):
                plane[bounding_box(lung)] = ndimage.uniform_filter(
                    lung[bounding_box(lung)], 3, np.float32, "constant"
                )
            plausibility.check(image, right, left)
        except GaveUp as reason:
            return planes, str(reason), sheet
        return planes, "", sheet
