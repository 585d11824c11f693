"""The best and the worst cases, kept as scores stream by so that memory stays flat."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from jcxr.evaluation.ctr import measure
from jcxr.evaluation.scoring import CaseScores
from jcxr.imaging.structures import Masks
from jcxr.io.film import Film
from jcxr.reporting import overlays
from jcxr.reporting.text import number

_EACH = 3


class Picture(NamedTuple):
    merit: float
    id: str
    caption: str
    uri: str


@dataclasses.dataclass
class Extremes:
    """The few pictures of least and of most merit. One is drawn only if it is among them so far."""

    kept: list[Picture] = dataclasses.field(default_factory=list)

    def offer(self, merit: float, name: str, caption: str, draw: Callable[[], str]) -> None:
        kept = self.kept
        if len(kept) < 2 * _EACH or not kept[_EACH - 1].merit <= merit <= kept[_EACH].merit:
            self.add([Picture(merit, name, caption, draw())])

    def add(self, pictures: Sequence[Picture]) -> None:
        kept = sorted([*self.kept, *pictures])
        self.kept = kept[:_EACH] + kept[_EACH:][-_EACH:]

    @property
    def worst(self) -> list[Picture]:
        return self.kept[: math.ceil(len(self.kept) / 2)]

    @property
    def best(self) -> list[Picture]:
        return self.kept[len(self.worst) :][::-1]


@dataclasses.dataclass
class Gallery:
    structures: dict[str, Extremes] = dataclasses.field(default_factory=dict)
    ctr: Extremes = dataclasses.field(default_factory=Extremes)

    @classmethod
    def of(cls, galleries: Sequence["Gallery"]) -> "Gallery":
        whole = cls()
        for gallery in galleries:
            whole.ctr.add(gallery.ctr.kept)
            for structure, extremes in gallery.structures.items():
                whole.structures.setdefault(structure, Extremes()).add(extremes.kept)
        return whole

    def consider(
        self, scores: CaseScores, film: Film | None, predicted: Masks, truth: Masks
    ) -> None:
        name = scores.case.id
        for structure, metrics in scores.by_unit["px"].items():
            if not math.isnan(dice := metrics["dice"]):
                draw = functools.partial(
                    overlays.errors, film, predicted[structure], truth[structure]
                )
                extremes = self.structures.setdefault(structure, Extremes())
                extremes.offer(dice, name, f"Dice {dice:.4f}", draw)
        if scores.reference_ctr is not None:
            self.ctr.offer(
                -scores.ctr_error,
                name,
                f"CTR {number(scores.ctr, 3)}, reference {scores.reference_ctr:.3f}",
                lambda: overlays.outlines(film, predicted, measure(predicted), measure(truth)),
            )
