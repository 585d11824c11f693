"""What `predict`, `evaluate` and the report need of any way to segment a film."""

import abc
import dataclasses
import functools
from collections.abc import Sequence
from types import MappingProxyType
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from jcxr.data.case import SplitRule
from jcxr.evaluation import ctr, zones
from jcxr.imaging.geometry import resize
from jcxr.imaging.morphology import Box, remove_small_components
from jcxr.imaging.preprocessing import mask_to_film_grid, to_film_grid
from jcxr.imaging.structures import ANATOMY, Masks, mirror_name, names_with_unions, with_unions
from jcxr.inference import flags as cautions
from jcxr.inference.prediction import Lesions, Prediction
from jcxr.inference.preprocessor import (
    FilmContext,
    LungPrediction,
    NetworkInput,
    Preprocessor,
    is_cut_off,
    lungs_of,
    on_grid,
    widened,
)
from jcxr.inference.quality import Quality, assess, heart_offset
from jcxr.io.film import Film
from jcxr.methods.shape_model import Shapes, refine

OPENING_GRID = 512

_CONVINCING = 0.86  # A film of this quality is not tried in any other pose.
_GAIN = 0.03  # By how much another pose must beat the one that the film came in.
_CHEST_SIDE = 512


class Orientation(NamedTuple):
    """A way to show a film: after quarter `turns` anticlockwise, and perhaps inverted."""

    turns: int = 0
    negative: bool = False

    def of(self, image: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(np.rot90(1 - image if self.negative else image, self.turns))

    def back(self, planes: np.ndarray) -> np.ndarray:
        return np.rot90(planes, -self.turns, (-2, -1))


class _Look(NamedTuple):
    """The result of showing a film in one pose. Its arrays are as the film was shown."""

    pose: Orientation
    planes: dict[str, np.ndarray]
    margins: dict[str, np.ndarray]
    masks: dict[str, np.ndarray]
    quality: Quality


class Segmenter(abc.ABC):
    """Maps films to probabilities for named structures. It may be called from several threads.

    Attributes:
        structures: its outputs, without unions.
        lesions: those of them that a chest may lack.
        chain: the way to the square grid that it works on.
        remove_specks: whether anatomical masks lose their stray specks.
        opening: the side of the square that opens lesions, in pixels of `OPENING_GRID`.
        shapes: an active shape model that refines its masks, if any.
        synthetic: whether it has learned from phantoms alone.
        split_rule: what split its data, where that had no split of its own.
        gives_up: whether an organ's mask is left empty if it fails, and then says nothing.
    """

    structures: tuple[str, ...]
    lesions: tuple[str, ...] = ()
    chain: Preprocessor
    remove_specks: bool = True
    opening: int = 0
    shapes: Shapes = MappingProxyType({})
    synthetic: bool = False
    split_rule: SplitRule = SplitRule()
    gives_up: bool = False
    blank_flag: str = cautions.BLANK

    @abc.abstractmethod
    def infer(self, scene: FilmContext, pose: Orientation) -> np.ndarray:
        """Float32 probabilities (structures, S, S) for the image of `view`, in `pose`."""

    def view(self, scene: FilmContext) -> NetworkInput:
        return self.chain.view(scene)

    def poses(self, scene: FilmContext) -> Sequence[Orientation]:
        """What is no convincing chest in the first may be one as a negative, or turned."""
        poses = [
            Orientation(turns, negative) for turns in (0, 1, 3, 2) for negative in (False, True)
        ]
        return poses if "lungs" in self.mask_names else poses[:1]

    def explain(
        self, scene: FilmContext, pose: Orientation, flags: tuple[str, ...]
    ) -> tuple[str, ...]:
        """The `flags` of its masks, with all that it knows of their cause."""
        return flags

    def stages(self, scene: FilmContext) -> dict[str, np.ndarray]:
        """Pictures of its work on a film, by their titles."""
        planes = zip(self.structures, scene.once(self.infer, Orientation()), strict=True)
        return {"preprocessed": self.view(scene).image, **dict(planes)}

    def margins(self, probabilities: np.ndarray) -> np.ndarray:
        """Values from -0.5 to 0.5 that are positive within each structure's mask."""
        return probabilities - 0.5

    @property
    def mask_names(self) -> set[str]:
        return names_with_unions(self.structures)

    def predict(self, film: Film) -> Prediction:
        return self.examine(FilmContext(film))

    def find_chest(self, scene: FilmContext) -> LungPrediction:
        """Its work as another model's lung model, for which a small copy of the film is enough."""
        film, shape = scene.film, np.array(scene.film.pixels.shape)
        small = np.ceil(shape * min(_CHEST_SIDE / shape.max(), 1)).astype(int).tolist()
        film = dataclasses.replace(film, pixels=resize(film.pixels, small))
        found = self.examine(FilmContext(film), ratio=False)
        lungs = {} if found.flags else lungs_of(found.masks)
        return LungPrediction(lungs, found.negative, found.flags, found.notes, found.quality)

    def examine(self, scene: FilmContext, *, ratio: bool = True) -> Prediction:
        """`predict`, which measures no CTR without `ratio`."""
        film, (region, image) = scene.film, self.view(scene)
        if not image.any():
            return self._blank(film, region, image)
        look, chest = self._best_look(scene, image), self.chain.chest(scene)
        own = {name: look.masks[name] for name in self.structures}
        if self.chain.preprocessing.needs_lungs and not scene.narrower:
            # An effusion shrinks its lung, and with it the region.
            found = (look.pose.back(own[name]) for name in self.lesions)
            if any(is_cut_off(mask, region, film.pixels.shape) for mask in found):
                return self.examine(scene.once(widened), ratio=ratio)
        flags = cautions.header_flags(film) or (chest.flags if chest else ())
        doubts = cautions.picture_flags(own, look.quality, look.pose.turns)
        flags = flags or self.explain(scene, look.pose, doubts)
        offset = heart_offset(look.masks) if ctr.can_measure(look.masks) and not flags else None
        # Some makers call every PA film mirrored, so the heart must bear the header out.
        swap = film.mirrored and offset is not None and offset < 0
        sources = {n: mirror_name(n) if swap and mirror_name(n) in own else n for n in own}
        masks = {
            name: mask_to_film_grid(look.pose.back(look.margins[source]), region, film.pixels.shape)
            for name, source in sources.items()
        }
        negative = look.pose.negative != bool(chest and chest.negative)
        if self.shapes and not flags and not swap:
            self._refine(masks, film, negative=negative)
        masks, measurement = with_unions(masks), None
        if ratio and ctr.can_measure(masks) and not flags:
            measurement = ctr.measure(masks, has_specks=not self.remove_specks)
            flags = cautions.ratio_flags(measurement)
        planes = {
            n: look.pose.back(look.planes[s]) for n, s in sources.items() if n in self.lesions
        }
        lungs: Masks = {}
        if planes and not flags:
            lungs = lungs_of(masks) if "lungs" in masks else chest.lungs if chest else {}
        lesions = _lesions(planes, region, masks, lungs)
        quality = chest.quality if chest and not own.keys() & ANATOMY else look.quality.score
        if flags:
            return Prediction(
                masks, None, flags, (), quality, lesions, negative, self._unknown(masks)
            )
        notes = cautions.notes(
            film, measured=bool(measurement), negative=negative, heart_offset=offset, swapped=swap
        )
        notes = tuple(dict.fromkeys(notes + (chest.notes if chest else ())))
        return Prediction(masks, measurement, (), notes, quality, lesions, negative)

    def _blank(self, film: Film, region: Box, image: np.ndarray) -> Prediction:
        masks = with_unions({name: np.zeros(film.pixels.shape, bool) for name in self.structures})
        cold = _lesions(dict.fromkeys(self.lesions, image), region, masks, {})
        return Prediction(masks, None, (self.blank_flag,), (), 0, cold, False, self._unknown(masks))

    def _refine(self, masks: Masks, film: Film, *, negative: bool) -> None:
        """By the shape model, in place."""
        area = self.chain.preprocessing.region(film.pixels)
        pixels = 1 - film.pixels[area] if negative else film.pixels[area]
        parts = {name: mask[area] for name, mask in masks.items()}
        for name, part in refine(self.shapes, parts, pixels).items():
            masks[name][area] = part

    def _unknown(self, masks: Masks) -> tuple[str, ...]:
        doubted = masks.keys() if self.gives_up else names_with_unions(self.lesions)
        return tuple(name for name in masks if name in doubted and not masks[name].any())

    def _best_look(self, scene: FilmContext, image: np.ndarray) -> _Look:
        usual, *others = self.poses(scene)
        first = best = self._look(scene, image, usual)
        for pose in others:
            if best.quality.score >= _CONVINCING:
                break
            best = max(best, self._look(scene, image, pose), key=lambda look: look.quality)
        wanted = max(first.quality.score + _GAIN, cautions.LEAST_QUALITY)
        if not best.pose.turns:  # A negative is not flagged, so it must leave no doubt.
            wanted = max(wanted, min(2 * first.quality.score, _CONVINCING))
        return best if best.quality.score >= wanted else first

    def _look(self, scene: FilmContext, image: np.ndarray, pose: Orientation) -> _Look:
        stack = scene.once(self.infer, pose)
        planes = dict(zip(self.structures, stack, strict=True))
        margins = dict(zip(self.structures, self.margins(stack), strict=True))
        # Opening the grey levels opens the mask at every threshold, and keeps its outline smooth.
        side = round(self.opening * len(image) / OPENING_GRID)
        for name in self.lesions if side > 1 else ():
            for maps in (planes, margins):
                maps[name] = ndimage.grey_opening(maps[name], side)
        masks = {name: margin > 0 for name, margin in margins.items()}
        for name in masks.keys() & ANATOMY if self.remove_specks else ():
            kept = remove_small_components(masks[name])
            margins[name], masks[name] = np.where(kept == masks[name], margins[name], -0.5), kept
        masks = with_unions(masks)
        return _Look(pose, planes, margins, masks, assess(pose.of(image), planes, masks))


def _lesions(planes: Masks, region: Box, masks: Masks, lungs: Masks) -> dict[str, Lesions]:
    return {
        name: Lesions(
            float(plane.max()),
            zones.shares(on_grid(masks[name]), lungs) if lungs else {},
            functools.partial(to_film_grid, plane, region, masks[name].shape),
        )
        for name, plane in planes.items()
    }
