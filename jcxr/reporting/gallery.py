"""The best and the worst cases, kept as scores stream by so that memory stays flat."""

import collections
import functools
import math
from collections.abc import Callable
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


class Extremes:
    """The few pictures of least and of most merit. One is drawn only if it is among them so far."""

    def __init__(self) -> None:
        self._kept: list[Picture] = []

    def offer(self, merit: float, name: str, caption: str, draw: Callable[[], str]) -> None:
        kept = self._kept
        if len(kept) < 2 * _EACH or not kept[_EACH - 1].merit <= merit <= kept[_EACH].merit:
            kept = sorted([*kept, Picture(merit, name, caption, draw())])
            self._kept = kept[:_EACH] + kept[_EACH:][-_EACH:]

    @property
    def worst(self) -> list[Picture]:
        return self._kept[: math.ceil(len(self._kept) / 2)]

    @property
    def best(self) -> list[Picture]:
        return self._kept[len(self.worst) :][::-1]


class Gallery:
    def __init__(self) -> None:
        self.structures: dict[str, Extremes] = collections.defaultdict(Extremes)
        self.ctr = Extremes()

    def consider(
        self, scores: CaseScores, film: Film | None, predicted: Masks, truth: Masks
    ) -> None:
        name = scores.case.id
        for structure, metrics in scores.by_unit["px"].items():
            if not math.isnan(dice := metrics["dice"]):
                draw = functools.partial(
                    overlays.errors, film, predicted[structure], truth[structure]
                )
                self.structures[structure].offer(dice, name, f"Dice {dice:.4f}", draw)
        if scores.reference_ctr is not None:
            self.ctr.offer(
                -scores.ctr_error,
                name,
                f"CTR {number(scores.ctr, 3)}, reference {scores.reference_ctr:.3f}",
                lambda: overlays.outlines(film, predicted, measure(predicted), measure(truth)),
            )
