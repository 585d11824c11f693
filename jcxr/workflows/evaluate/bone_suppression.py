"""Scores a bone suppression model on films and their twins without bones."""

import dataclasses
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

from jcxr.data.case import Case, subsample
from jcxr.data.examples import read_target
from jcxr.errors import InputError
from jcxr.evaluation import statistics
from jcxr.evaluation.image_quality import MIN_SIDE, psnr_ssim
from jcxr.evaluation.scoring import group_of, grouped
from jcxr.imaging.contrast import match_greys
from jcxr.inference.context import FilmContext
from jcxr.io.reader import read
from jcxr.io.tables import format_table
from jcxr.methods.bone_suppression import BoneSuppressor
from jcxr.reporting import overlays, report
from jcxr.workflows.evaluate.scoring import REPORT, Scores, ScoringOptions, make_summary, score_each

_METRICS = ("psnr", "psnr_untouched", "ssim", "ssim_untouched")
_MAX_PICTURES = 6


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class SuppressionScores(Scores):
    """Holds the `Scores` of bone suppression: PSNR and SSIM, beside those of the untouched film.

    Attributes:
        pictures: a few films with their results and targets, as data URIs by id.
    """

    pictures: dict[str, str]
    columns: ClassVar[Sequence[str]] = ("id", *_METRICS)

    def _files(self, training: report.TrainingRecord | None) -> dict[str, str]:
        shown = [row | {"picture": self.pictures.get(row["id"])} for row in self.rows]
        return {
            "scores.csv": format_table(self.columns, self.rows),
            REPORT: report.pairs_page(self.summary, shown, training),
        }


class _ScoredPair(NamedTuple):
    case: Case
    metrics: dict[str, float]
    picture: str


def score_suppression(
    suppressor: BoneSuppressor, cases: Sequence[Case], options: ScoringOptions, notes: Sequence[str]
) -> SuppressionScores:
    """Scores those of `cases` that have a target.

    Raises:
        InputError: if none has.
    """
    cases = [case for case in cases if case.target]
    if not cases:
        raise InputError(f"No film of the split {options.split!r} has a picture in targets/.")
    shown = {case.id for case in subsample(_MAX_PICTURES, cases) if options.pictures}

    def score(case: Case) -> _ScoredPair:
        return _score_pair(suppressor, case, draw=case.id in shown)

    scored, failures = score_each(cases, score, keep=lambda pair: pair)
    figures: dict[str, Any] = {**_summarise(scored), "by": {}}
    for column in options.group_columns(cases):
        groups = grouped(scored, [group_of(pair.case, column) for pair in scored])
        figures["by"][column] = {value: _summarise(pairs) for value, pairs in groups.items()}
    return SuppressionScores(
        summary=make_summary(cases, options.split, figures, notes, failures),
        rows=[{"id": pair.case.id, **pair.metrics} for pair in scored],
        ctr_rows=[],
        pictures={pair.case.id: pair.picture for pair in scored if pair.picture},
    )


def _score_pair(suppressor: BoneSuppressor, case: Case, *, draw: bool) -> _ScoredPair:
    film = read(str(case.image))
    target = match_greys(read_target(case, film), film.pixels)
    if min(target.shape) < MIN_SIDE:
        raise InputError(f"{case.image} has a side under {MIN_SIDE} pixels. Remove it.")
    suppressed = suppressor.predict(FilmContext(film)).suppressed
    metrics = psnr_ssim(suppressed, target)
    for name, value in psnr_ssim(film.pixels, target).items():
        metrics[f"{name}_untouched"] = value
    picture = overlays.side_by_side_uri([film.pixels, suppressed, target]) if draw else ""
    return _ScoredPair(case, metrics, picture)


def _summarise(pairs: Sequence[_ScoredPair]) -> dict[str, Any]:
    values = {name: [pair.metrics[name] for pair in pairs] for name in _METRICS}
    patients = [pair.case.person for pair in pairs]
    return {"cases": len(pairs), **statistics.describe(values, patients)}
