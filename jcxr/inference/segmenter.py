"""What `predict`, `evaluate` and the report need of any way to segment a film."""

import abc
import dataclasses
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from jcxr.evaluation import ctr
from jcxr.imaging.morphology import without_specks
from jcxr.imaging.preprocessing import Preprocessing
from jcxr.imaging.structures import ANATOMY, and_unions, mirrored, with_unions
from jcxr.inference import cautions
from jcxr.inference.quality import Quality, assess, heart_offset
from jcxr.inference.shapes import Shapes, refine
from jcxr.io.film import Film

_CONVINCING = 0.86  # A film of this quality is not tried in any other pose.
_GAIN = 0.03  # By how much another pose must beat the one that the film came in.


@dataclasses.dataclass(frozen=True, eq=False)
class Prediction:
    """What a segmenter found, on the film's own grid.

    Attributes:
        masks: boolean (H, W) by structure, with the union of each pair of sides.
        measurement: the widths behind the CTR; None if none can be given, as when there are flags.
        flags: reasons not to trust the result.
        notes: what else its reader should know.
        quality: from 0 to 1, and higher where the masks are likelier to be right.
    """

    masks: dict[str, np.ndarray]
    measurement: ctr.Measurement | None
    flags: tuple[str, ...]
    notes: tuple[str, ...]
    quality: float

    @property
    def ctr(self) -> float | None:
        return self.measurement.ctr if self.measurement else None


class _Look(NamedTuple):
    """The result of showing a film in one pose. `margins` and `masks` are as it was shown."""

    turns: int
    negative: bool
    margins: dict[str, np.ndarray]
    masks: dict[str, np.ndarray]
    quality: Quality


class Segmenter(abc.ABC):
    """Maps films to probabilities for named structures. It may be called from several threads.

    Attributes:
        structures: its outputs, without unions.
        preprocessing: the way to the square grid that it works on, and back.
        remove_specks: whether anatomical masks lose their stray specks.
        shapes: an active shape model that refines its masks, if any.
        synthetic: whether it has learned from phantoms alone.
        split_seed: what split its data, where that had no split of its own.
    """

    structures: tuple[str, ...]
    preprocessing: Preprocessing
    remove_specks: bool = True
    shapes: Shapes = MappingProxyType({})
    synthetic: bool = False
    split_seed: int = 0

    @abc.abstractmethod
    def infer(self, image: np.ndarray) -> np.ndarray:
        """Float32 probabilities (structures, S, S) for a preprocessed `image` (S, S)."""

    def margins(self, probabilities: np.ndarray) -> np.ndarray:
        """Values that are positive within each structure's mask."""
        return probabilities - 0.5

    @property
    def mask_names(self) -> set[str]:
        return and_unions(self.structures)

    def probabilities(self, film: Film) -> np.ndarray:
        """Float32 (structures, H, W), for the film just as it is."""
        region = self.preprocessing.region(film.pixels)
        planes = self.infer(self.preprocessing.image(film.pixels, region))
        return np.stack([self.preprocessing.undo(p, region, film.pixels.shape) for p in planes])

    def predict(self, film: Film) -> Prediction:
        region, shape = self.preprocessing.region(film.pixels), film.pixels.shape
        image = self.preprocessing.image(film.pixels, region)
        if not image.any():
            blank = with_unions({name: np.zeros(shape, bool) for name in self.structures})
            return Prediction(blank, None, (cautions.BLANK,), (), 0.0)
        look = self._best_look(image)
        flags = cautions.header_flags(film) or cautions.picture_flags(
            {name: look.masks[name] for name in self.structures}, look.quality, look.turns
        )
        offset = heart_offset(look.masks) if ctr.can_measure(look.masks) and not flags else None
        # Some makers call every PA film mirrored, so the heart must bear the header out.
        swap = film.mirrored and offset is not None and offset < 0
        masks = {
            name: self.preprocessing.undo_mask(
                np.rot90(look.margins.get(mirrored(name) if swap else name, own), -look.turns),
                region,
                shape,
            )
            for name, own in look.margins.items()
        }
        if self.shapes and not flags and not swap:
            pixels = 1 - film.pixels[region] if look.negative else film.pixels[region]
            parts = {name: mask[region] for name, mask in masks.items()}
            for name, part in refine(self.shapes, parts, pixels).items():
                masks[name][region] = part
        masks, measurement = with_unions(masks), None
        if ctr.can_measure(masks) and not flags:
            measurement = ctr.measure(masks, has_specks=not self.remove_specks)
            flags = cautions.ratio_flags(measurement)
        if flags:
            return Prediction(masks, None, flags, (), look.quality.score)
        notes = cautions.notes(film, negative=look.negative, heart_offset=offset, swapped=swap)
        return Prediction(masks, measurement, (), notes, look.quality.score)

    def _best_look(self, image: np.ndarray) -> _Look:
        """A picture that is no convincing chest may be one as a negative, or turned."""
        first = best = self._look(image, 0, False)
        poses = [(turns, negative) for turns in (0, 1, 3, 2) for negative in (False, True)]
        for turns, negative in poses[1:] if "lungs" in self.mask_names else ():
            if best.quality.score >= _CONVINCING:
                break
            best = max(best, self._look(image, turns, negative), key=lambda look: look.quality)
        wanted = max(first.quality.score + _GAIN, cautions.LEAST_QUALITY)
        return best if best.quality.score >= wanted else first

    def _look(self, image: np.ndarray, turns: int, negative: bool) -> _Look:
        image = np.ascontiguousarray(np.rot90(1 - image if negative else image, turns))
        planes = self.infer(image)
        margins = dict(zip(self.structures, self.margins(planes), strict=True))
        masks = {name: margin > 0 for name, margin in margins.items()}
        for name in masks.keys() & ANATOMY if self.remove_specks else ():
            kept = without_specks(masks[name])
            margins[name], masks[name] = np.where(kept == masks[name], margins[name], -0.5), kept
        masks = with_unions(masks)
        quality = assess(image, dict(zip(self.structures, planes, strict=True)), masks)
        return _Look(turns, negative, margins, masks, quality)
