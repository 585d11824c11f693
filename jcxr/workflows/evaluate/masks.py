"""Scores predicted masks against true ones, wherever the predictions come from."""

import dataclasses
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from jcxr.data.case import Case, load_case
from jcxr.evaluation import scoring as metrics
from jcxr.evaluation.film_labels import FilmLabel
from jcxr.evaluation.lesions import Tally
from jcxr.evaluation.scoring import CaseScores, Doubt
from jcxr.imaging.structures import Masks
from jcxr.io.film import Film
from jcxr.io.tables import format_table
from jcxr.reporting import report
from jcxr.reporting.gallery import Gallery
from jcxr.runtime import cluster
from jcxr.workflows.evaluate.scoring import (
    LABEL_TABLE,
    REPORT,
    Row,
    Scores,
    ScoringOptions,
    make_summary,
    score_each,
)


class Predicted(NamedTuple):
    """Holds a film's predicted masks, the heat maps of any lesions, and what else a model says."""

    masks: Masks
    heat: Masks
    labels: Mapping[str, FilmLabel] = {}
    doubt: Doubt | None = None


# Maps a case, its film and its true masks to what is to be scored.
PredictMasks = Callable[[Case, Film | None, Masks], Predicted]
# Changes a case's film before it is predicted, and moves its true masks with it.
Disturb = Callable[[Case, Film, Masks], tuple[Film, dict[str, np.ndarray]]]

CTR_COLUMNS = ("id", "ctr", "reference", "absolute_error", "uncertainty", "withheld")
_LABEL_COLUMNS = ("id", "label", "class", "probability", "predicted", "true")


@dataclasses.dataclass
class ScoredCases:
    """Holds the scores of each case, before they are summarised.

    Attributes:
        gallery: pictures of the best and the worst cases.
        failures: a message for each case that could not be scored.
        notes: what a reader of the scores should know.
    """

    scores: list[CaseScores]
    gallery: Gallery
    failures: list[str]
    notes: list[str] = dataclasses.field(default_factory=list)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class MaskScores(Scores):
    """Holds the `Scores` of masks, with what their report shows besides.

    Attributes:
        comparison: the cells of a table that sets an ensemble beside its members, if it is one.
    """

    scored: ScoredCases
    comparison: Sequence[Sequence[str]] = ()

    @property
    def columns(self) -> list[str]:
        """Returns the columns of `rows`. Those that count lesions are there only if needed."""
        counts = Tally._fields if self.summary["lesions"] else ()
        return ["id", "structure", *metrics.METRICS, "distance_unit", *counts]

    def _files(self, training: report.TrainingRecord | None) -> dict[str, str]:
        page = report.evaluation_page(
            self.summary, self.rows, self.ctr_rows, self.scored.gallery, training, self.comparison
        )
        files = {
            "scores.csv": format_table(self.columns, self.rows),
            "ctr.csv": format_table(CTR_COLUMNS, self.ctr_rows),
            REPORT: page,
        }
        if label_rows := [row for each in self.scored.scores for row in _label_rows(each)]:
            files[LABEL_TABLE] = format_table(_LABEL_COLUMNS, label_rows)
        return files


class _ScoredFilm(NamedTuple):
    scores: CaseScores
    film: Film | None
    predicted: Masks
    truth: Masks


def score_masks(
    cases: Sequence[Case],
    predict: PredictMasks,
    lesions: Collection[str],
    options: ScoringOptions,
    disturb: Disturb | None = None,
) -> ScoredCases:
    """Loads, predicts and scores each case. One that cannot be read fails, and the rest go on.

    Args:
        lesions: the structures that are scored as lesions.
    """
    gallery = Gallery()

    def score(case: Case) -> _ScoredFilm:
        film, truth = load_case(case)
        if disturb and film:
            film, truth = disturb(case, film, truth)
        predicted, heat, labels, doubt = predict(case, film, truth)
        scores = metrics.score_case(
            case,
            predicted,
            truth,
            spacing_mm=film.spacing_mm if film else None,
            tolerance=options.tolerance,
            lesion_names=lesions,
            heat=heat,
            labels=labels,
            doubt=doubt,
        )
        return _ScoredFilm(scores, film, predicted, truth)

    def keep(scored: _ScoredFilm) -> CaseScores:
        if options.pictures:
            gallery.consider(scored.scores, scored.film, scored.predicted, scored.truth)
        return scored.scores

    scores, failures = score_each(cases, score, keep)
    return ScoredCases(scores, Gallery.merge(cluster.gather(gallery)), failures)


def summarise_masks(scored: ScoredCases, options: ScoringOptions) -> MaskScores:
    """Computes the summary of `scored`, and the rows of its tables."""
    cases = [each.case for each in scored.scores]
    figures = {
        "surface_tolerance": options.tolerance,
        **metrics.summarise(scored.scores, options.group_columns(cases)),
    }
    summary = make_summary(cases, options.split, figures, scored.notes, scored.failures)
    unit = summary["distance_unit"]
    rows = [row for each in scored.scores for row in _structure_rows(each, unit)]
    ctr_rows = [_ctr_row(each) for each in scored.scores if each.reference_ctr is not None]
    return MaskScores(summary, rows, ctr_rows, scored)


def _structure_rows(scores: CaseScores, unit: str) -> list[Row]:
    rows = []
    for name, values in scores.by_unit[unit].items():
        row = {"id": scores.case.id, "structure": name, **values, "distance_unit": unit}
        if name in scores.tallies:
            row |= scores.tallies[name]._asdict()
        rows.append(row)
    return rows


def _label_rows(scores: CaseScores) -> list[Row]:
    """Returns a row for each class of each head for which the case has a value."""
    rows = []
    for column, (head, probabilities) in scores.labels.items():
        predicted, truth = head.decide(probabilities), head.target(scores.case)
        for index, name in enumerate(head.classes):
            figures = float(probabilities[index]), int(predicted[index]), int(truth[index])
            cells = scores.case.id, column, name, *figures
            rows.append(dict(zip(_LABEL_COLUMNS, cells, strict=True)))
    return rows


def _ctr_row(scores: CaseScores) -> Row:
    values = scores.case.id, scores.ctr, scores.reference_ctr, scores.ctr_error
    doubt = scores.doubt
    said = (doubt.uncertainty, "yes" if doubt.is_withheld else "no") if doubt else (None, None)
    return dict(zip(CTR_COLUMNS, (*values, *said), strict=True))
