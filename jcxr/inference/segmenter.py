"""What `predict`, `evaluate` and the report need of any way to segment a film."""

import abc
import dataclasses

import numpy as np

from jcxr.evaluation import ctr
from jcxr.imaging.morphology import without_specks
from jcxr.imaging.structures import ANATOMY, and_unions, with_unions
from jcxr.io.film import Film

_LEAST_CTR = 0.2


@dataclasses.dataclass(frozen=True, eq=False)
class Prediction:
    """What a segmenter found, on the film's own grid.

    Attributes:
        masks: boolean (H, W) by structure, with the union of each pair of sides.
        measurement: the widths behind the CTR; None if none can be given.
        flags: reasons not to trust the result.
    """

    masks: dict[str, np.ndarray]
    measurement: ctr.Measurement | None
    flags: tuple[str, ...]

    @property
    def ctr(self) -> float | None:
        return self.measurement.ctr if self.measurement else None


class Segmenter(abc.ABC):
    """Maps films to probabilities for named structures. It may be called from several threads.

    Attributes:
        structures: its outputs, without unions.
        remove_specks: whether anatomical masks lose their stray specks.
        synthetic: whether it has learned from phantoms alone.
        split_seed: what split its data, where that had no split of its own.
    """

    structures: tuple[str, ...]
    remove_specks: bool = True
    synthetic: bool = False
    split_seed: int = 0

    @abc.abstractmethod
    def probabilities(self, film: Film) -> np.ndarray:
        """Float32 (structures, H, W)."""

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        return probabilities > 0.5

    @property
    def mask_names(self) -> set[str]:
        return and_unions(self.structures)

    def predict(self, film: Film) -> Prediction:
        masks = dict(zip(self.structures, self.decide(self.probabilities(film)), strict=True))
        if not film.pixels.any():
            blank = with_unions({name: np.zeros_like(mask) for name, mask in masks.items()})
            return Prediction(blank, None, ("The film is blank.",))
        anatomy = [name for name in masks if name in ANATOMY]
        if self.remove_specks:
            masks |= {name: without_specks(masks[name]) for name in anatomy}
        masks = with_unions(masks)
        flags = [
            f"No {name.replace('_', ' ')} was found." for name in anatomy if not masks[name].any()
        ]
        measurement = ctr.measure(masks)
        if ctr.can_measure(masks) and not measurement and not flags:
            flags.append("The heart does not lie between the lungs.")
        if measurement and measurement.ctr < _LEAST_CTR:
            flags.append("The heart that was found is too narrow to be one.")
            measurement = None
        return Prediction(masks, measurement, tuple(flags))
