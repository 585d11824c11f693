"""Keeps overlays of the best and worst cases as scores stream by, in constant memory."""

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

_KEPT_AT_EACH_END = 3


class Thumbnail(NamedTuple):
    """Holds one case's overlay as a data URI. Thumbnails sort by score, from worst to best."""

    score: float
    id: str
    caption: str
    uri: str


@dataclasses.dataclass
class Extremes:
    """Keeps the few thumbnails with the lowest scores and the few with the highest, in order."""

    kept: list[Thumbnail] = dataclasses.field(default_factory=list)

    def offer(self, score: float, case_id: str, caption: str, draw: Callable[[], str]) -> None:
        """Adds a case if it is among the extremes so far, and only then calls `draw` for a URI."""
        if len(self.kept) == 2 * _KEPT_AT_EACH_END:
            best_of_worst = self.kept[_KEPT_AT_EACH_END - 1]
            worst_of_best = self.kept[_KEPT_AT_EACH_END]
            if best_of_worst.score <= score <= worst_of_best.score:
                return
        self.add([Thumbnail(score, case_id, caption, draw())])

    def add(self, thumbnails: Sequence[Thumbnail]) -> None:
        """Adds `thumbnails`, and drops any that are then not among the extremes."""
        self.kept = sorted([*self.kept, *thumbnails])
        del self.kept[_KEPT_AT_EACH_END:-_KEPT_AT_EACH_END]

    @property
    def worst(self) -> list[Thumbnail]:
        """Returns the worse half of the thumbnails, worst first."""
        return self.kept[: math.ceil(len(self.kept) / 2)]

    @property
    def best(self) -> list[Thumbnail]:
        """Returns the better half of the thumbnails, best first."""
        return self.kept[len(self.worst) :][::-1]


@dataclasses.dataclass
class Gallery:
    """Holds a report's best and worst cases, by each structure's Dice and by the CTR's error."""

    structures: dict[str, Extremes] = dataclasses.field(default_factory=dict)
    ctr: Extremes = dataclasses.field(default_factory=Extremes)

    @classmethod
    def merge(cls, galleries: Sequence["Gallery"]) -> "Gallery":
        """Merges `galleries`, such as those of several processes, into one."""
        merged = cls()
        for gallery in galleries:
            merged.ctr.add(gallery.ctr.kept)
            for structure, extremes in gallery.structures.items():
                merged.structures.setdefault(structure, Extremes()).add(extremes.kept)
        return merged

    def consider(
        self, scores: CaseScores, film: Film | None, predicted: Masks, truth: Masks
    ) -> None:
        """Draws and keeps a case's overlays, wherever it is among the best or worst so far."""
        case_id = scores.case.id
        for structure, metrics in scores.by_unit["px"].items():
            dice = metrics["dice"]
            if math.isnan(dice):
                continue
            draw = functools.partial(
                overlays.errors_uri, film, predicted[structure], truth[structure]
            )
            extremes = self.structures.setdefault(structure, Extremes())
            extremes.offer(dice, case_id, f"Dice {dice:.4f}", draw)
        if scores.reference_ctr is not None:
            tilt = scores.doubt.tilt if scores.doubt else 0
            self.ctr.offer(
                -scores.ctr_error,
                case_id,
                f"CTR {number(scores.ctr, 3)}, reference {scores.reference_ctr:.3f}",
                lambda: overlays.prediction_uri(
                    film, predicted, measure(predicted, tilt=tilt), measure(truth)
                ),
            )
