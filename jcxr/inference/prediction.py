"""What a model says of one film."""

import dataclasses
import functools
from collections.abc import Callable

import numpy as np

from jcxr.evaluation.ctr import Measurement


@dataclasses.dataclass(frozen=True, eq=False)
class Lesions:
    """What was found of one kind of lesion.

    Attributes:
        score: the highest value of `heat`, on the network's grid. It ranks films.
        shares: of each lung and zone, that the mask covers. There are none without sound lungs.
    """

    score: float
    shares: dict[str, float]
    _draw: Callable[[], np.ndarray] = dataclasses.field(repr=False)

    @functools.cached_property
    def heat(self) -> np.ndarray:
        """Float32 (H, W), from 0 to 1, and higher where a lesion is likelier."""
        return self._draw()


@dataclasses.dataclass(frozen=True, eq=False)
class Prediction:
    """What a model found, on the film's own grid.

    Attributes:
        masks: boolean (H, W) by structure, with the union of each pair of sides.
        measurement: the widths behind the CTR; None if none can be given, as when there are flags.
        flags: reasons not to trust the result.
        notes: what else its reader should know.
        quality: from 0 to 1, and higher where the organs' masks are likelier to be right.
        lesions: by structure, for those that are no organ.
        negative: whether the film had to be inverted.
        unknown: the structures of a flagged film whose masks are empty, and rule nothing out.
        suppressed: float32 (H, W), the film without its bones, from a bone suppression model.
    """

    masks: dict[str, np.ndarray]
    measurement: Measurement | None
    flags: tuple[str, ...]
    notes: tuple[str, ...]
    quality: float
    lesions: dict[str, Lesions] = dataclasses.field(default_factory=dict)
    negative: bool = False
    unknown: tuple[str, ...] = ()
    suppressed: np.ndarray | None = None

    @property
    def ctr(self) -> float | None:
        return self.measurement.ctr if self.measurement else None

    @property
    def heat(self) -> dict[str, np.ndarray]:
        return {name: found.heat for name, found in self.lesions.items()}
