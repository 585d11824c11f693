"""An ensemble as a segmenter."""

import functools
from collections.abc import Sequence

import jax
import numpy as np

from jcxr.imaging.geometry import reframe
from jcxr.imaging.morphology import enclosing_box
from jcxr.inference.preprocessor import FilmContext, NetworkInput
from jcxr.inference.segmenter import Orientation, Segmenter
from jcxr.methods import stacking
from jcxr.model_files.contents import Ensemble

_combine = jax.jit(stacking.combine, static_argnums=0)


class EnsembleSegmenter(Segmenter):
    """Each member sees the film in its own way. Their answers meet on the finest of their grids."""

    def __init__(self, ensemble: Ensemble, members: Sequence[Segmenter]) -> None:
        self._members = members
        self._combine = functools.partial(_combine, ensemble.method, ensemble.variables)
        self._size = max(member.preprocessing.size for member in ensemble.members)
        self.structures, self.lesions = ensemble.structures.names, ensemble.structures.lesions
        self.chain = max(members, key=lambda member: bool(member.chain.find_chest)).chain
        self.remove_specks = any(member.remove_specks for member in members)
        self.opening = ensemble.opening
        self.synthetic = ensemble.synthetic
        self.split_rule = ensemble.split_rule

    def view(self, scene: FilmContext) -> NetworkInput:
        region = enclosing_box([member.view(scene).region for member in self._members])
        own = self.chain.view(scene)
        return NetworkInput(region, reframe(own.image, own.region, region, self._size))

    def answers(self, scene: FilmContext, pose: Orientation) -> np.ndarray:
        """(members, structures, S, S), upright. Outside its own region, a member says no."""
        region = self.view(scene).region

        def answer(member: Segmenter) -> np.ndarray:
            planes = pose.back(member.margins(scene.once(member.infer, pose)) + 0.5)
            return reframe(planes, member.view(scene).region, region, self._size)

        return np.stack([answer(member) for member in self._members])

    def infer(self, scene: FilmContext, pose: Orientation) -> np.ndarray:
        planes = np.asarray(self._combine(self.answers(scene, pose)[None]))[0]
        return np.rot90(planes, pose.turns, (1, 2))
