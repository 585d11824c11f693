"""Computes every score of one case, and summarises the scores of many."""

import collections
import dataclasses
import math
from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from jcxr.data.case import Case
from jcxr.data.film_labels import has_labels
from jcxr.evaluation import boundary, ctr, film_labels, lesions, overlap, statistics
from jcxr.evaluation.film_labels import FilmLabel
from jcxr.imaging.structures import Masks, sort_structures

METRICS = (*overlap.METRICS, *boundary.METRICS)
DEFAULT_TOLERANCE = 2.0  # For surface Dice, in the unit of the distances.


class Doubt(NamedTuple):
    """Holds what a model says of its own CTR, beyond what its masks show.

    Attributes:
        is_withheld: whether the film is flagged, so that no user would be given the CTR.
        uncertainty: half the width of its interval, if it has one.
        tilt: the degrees, clockwise, of the axis along which it was measured.
        enlarged: as `Prediction` has it.
    """

    is_withheld: bool
    uncertainty: float | None = None
    tilt: float = 0
    enlarged: bool | None = None


@dataclasses.dataclass(frozen=True, slots=True)
class CaseScores:
    """Holds the scores of one case.

    Attributes:
        by_unit: values as `by_unit[unit][structure][metric]`, for each of `METRICS`. The unit is
            that of distances: "px", and also "mm" if the film has a spacing.
        ctr: the predicted CTR, or NaN if none could be measured.
        reference_ctr: the CTR from `cases.csv`, or failing that from the true masks. None if there
            is neither, or if the model does not predict both the heart and the lungs.
        tallies: the counts of each structure that is a lesion.
        sweeps: the `lesions.froc_counts` of each lesion that has a heat map.
        background: the `lesions.background_areas`, or nothing if no structure is a lesion.
        labels: what the film-level heads say, by the columns for which the case has a value.
        doubt: the model's own, or None for masks that came from files.
    """

    case: Case
    by_unit: dict[str, dict[str, dict[str, float]]]
    ctr: float
    reference_ctr: float | None
    tallies: dict[str, lesions.Tally]
    sweeps: dict[str, np.ndarray]
    background: tuple[int, ...]
    labels: Mapping[str, FilmLabel] = dataclasses.field(default_factory=dict)
    doubt: Doubt | None = None

    @property
    def ctr_error(self) -> float:
        """Returns the CTR's absolute error, for a case that has a `reference_ctr`."""
        return float(statistics.ctr_errors(np.array(self.ctr), np.array(self.reference_ctr)))


def score_case(
    case: Case,
    predicted: Masks,
    truth: Masks,
    *,
    spacing_mm: tuple[float, float] | None,
    tolerance: float,
    lesion_names: Collection[str] = (),
    heat: Mapping[str, np.ndarray] = {},
    labels: Mapping[str, FilmLabel] = {},
    doubt: Doubt | None = None,
) -> CaseScores:
    """Scores the structures that are both predicted and labelled.

    Args:
        case: supplies any reference CTR, and is kept with the scores.
        predicted: boolean (H, W) masks by structure, on the film's own grid.
        truth: the reference masks, on the same grid.
        spacing_mm: a pixel's height and width, if known.
        tolerance: the distance within which surface Dice counts two boundaries as matching.
        lesion_names: the structures that are lesions.
        heat: float32 (H, W) heat maps from 0 to 1, for any of the lesions.
        labels: what any film-level heads say, by column.
        doubt: what the model says of its CTR.
    """
    names = [name for name in truth if name in predicted]
    by_unit = _score_masks(names, predicted, truth, spacing_mm, tolerance)
    predicted_ctr, reference_ctr = _measure_ctrs(case, predicted, truth, doubt.tilt if doubt else 0)

    kinds = [name for name in names if name in lesion_names]
    tallies = {name: lesions.tally(predicted[name], truth[name], heat.get(name)) for name in kinds}
    sweeps = {name: lesions.froc_counts(heat[name], truth[name]) for name in kinds if name in heat}
    background: tuple[int, ...] = ()
    if kinds:
        background = lesions.background_areas(
            [predicted[name] for name in kinds], [truth[name] for name in kinds]
        )
    known = {column: label for column, label in labels.items() if has_labels(case, [label.head])}
    return CaseScores(
        case, by_unit, predicted_ctr, reference_ctr, tallies, sweeps, background, known, doubt
    )


def _score_masks(
    names: Sequence[str],
    predicted: Masks,
    truth: Masks,
    spacing_mm: tuple[float, float] | None,
    tolerance: float,
) -> dict[str, dict[str, dict[str, float]]]:
    """Computes `CaseScores.by_unit` for the structures `names`."""
    spacings = {"px": (1.0, 1.0)}
    if spacing_mm:
        spacings["mm"] = spacing_mm
    by_unit: dict[str, dict[str, dict[str, float]]] = {unit: {} for unit in spacings}
    for name in names:
        values = overlap.overlap(predicted[name], truth[name])
        overlaps = {metric: float(value) for metric, value in values.items()}
        distances = boundary.SurfaceDistances(predicted[name], truth[name])
        for unit, spacing in spacings.items():
            by_unit[unit][name] = overlaps | distances.metrics(tolerance=tolerance, spacing=spacing)
    return by_unit


def _measure_ctrs(
    case: Case, predicted: Masks, truth: Masks, tilt: float
) -> tuple[float, float | None]:
    """Returns `CaseScores.ctr` and `CaseScores.reference_ctr`."""
    if not ctr.can_measure(predicted):
        return math.nan, None
    measured = ctr.measure(predicted, tilt=tilt)
    predicted_ctr = measured.ctr if measured else math.nan
    reference = None if case.ctr else ctr.measure(truth)
    return predicted_ctr, reference.ctr if reference else case.ctr


def common_unit(films: Sequence[Mapping[str, object]]) -> str:
    """Returns "mm" if every film's `by_unit` has it, and otherwise "px", so no mean mixes units."""
    return "mm" if films and all("mm" in by_unit for by_unit in films) else "px"


def group_of(case: Case, column: str) -> str:
    """Returns the case's value in a column of `cases.csv`, or "" if it has none.

    Without a column "dataset", that name gives the data set that the case came from.
    """
    return case.columns.get(column, case.dataset if column == "dataset" else "")


def grouped[T](items: Sequence[T], keys: Sequence[str]) -> dict[str, list[T]]:
    """Groups `items` by their `keys`, one for each item, in the keys' sorted order."""
    groups = collections.defaultdict(list)
    for item, key in zip(items, keys, strict=True):
        groups[key].append(item)
    return {key: groups[key] for key in sorted(groups)}


def summarise(scores: Sequence[CaseScores], by: Sequence[str] = ()) -> dict[str, Any]:
    """Returns the statistics of `summary.json`, overall and for each group of cases.

    Args:
        scores: one for each case.
        by: columns of `cases.csv`. Each value of each column makes a group.
    """
    unit = common_unit([score.by_unit for score in scores])
    summary = {"distance_unit": unit, **_summarise_group(scores, unit), "by": {}}
    for column in by:
        groups = grouped(scores, [group_of(score.case, column) for score in scores])
        summary["by"][column] = {
            value: _summarise_group(group, unit) for value, group in groups.items()
        }
    return summary


def _summarise_group(scores: Sequence[CaseScores], unit: str) -> dict[str, Any]:
    names = sort_structures(name for score in scores for name in score.by_unit[unit])
    kinds = sort_structures(name for score in scores for name in score.tallies)
    columns = dict.fromkeys(column for score in scores for column in score.labels)
    return {
        "cases": len(scores),
        "structures": {name: _summarise_structure(scores, name, unit) for name in names},
        "ctr": _summarise_ctr(scores),
        "lesions": {name: _summarise_lesion(scores, name) for name in kinds},
        "lesion_classes": _summarise_lesion_classes(scores, kinds),
        "labels": {column: _summarise_label(scores, column) for column in columns},
    }


def _summarise_label(scores: Sequence[CaseScores], column: str) -> dict[str, Any]:
    scores = [score for score in scores if column in score.labels]
    labels = [score.labels[column] for score in scores]
    targets = [labels[0].head.target(score.case) for score in scores]
    return film_labels.summarise(labels, targets, _patients(scores))


def _summarise_structure(scores: Sequence[CaseScores], name: str, unit: str) -> dict[str, Any]:
    scores = [score for score in scores if name in score.by_unit[unit]]
    values = {}
    for metric in METRICS:
        values[metric] = [score.by_unit[unit][name][metric] for score in scores]
    return statistics.describe(values, _patients(scores))


def _summarise_lesion(scores: Sequence[CaseScores], name: str) -> dict[str, Any]:
    scores = [score for score in scores if name in score.tallies]
    tallies = [score.tallies[name] for score in scores]
    sweeps = [score.sweeps[name] for score in scores if name in score.sweeps]
    return lesions.summarise(tallies, sweeps, _patients(scores))


def _summarise_lesion_classes(
    scores: Sequence[CaseScores], kinds: Sequence[str]
) -> dict[str, Any] | None:
    """Summarises the cases that are labelled for all `kinds` of lesion, if there are any."""
    scores = [score for score in scores if len(score.tallies) == len(kinds)]
    if not kinds or not scores:
        return None
    tallies = [score.tallies for score in scores]
    backgrounds = [score.background for score in scores]
    return lesions.summarise_classes(tallies, backgrounds, _patients(scores))


def _summarise_ctr(scores: Sequence[CaseScores]) -> dict[str, Any] | None:
    """Summarises the cases that have a reference CTR, if there are any."""
    scores = [score for score in scores if score.reference_ctr is not None]
    if not scores:
        return None
    predicted = np.array([score.ctr for score in scores])
    reference = np.array([score.reference_ctr for score in scores])
    patients = _patients(scores)
    return {
        "n": len(scores),
        "missed": int(np.isnan(predicted).sum()),
        "enlarged": int((reference > ctr.ENLARGED).sum()),
        **statistics.describe({"absolute_error": [score.ctr_error for score in scores]}, patients),
        **statistics.agreement(predicted, reference, patients),
        "reported": _summarise_reported(scores),
    }


def _summarise_reported(scores: Sequence[CaseScores]) -> dict[str, Any] | None:
    """Summarises the CTRs that no flag withholds, if a model gave any."""
    reported = [(s, s.doubt.uncertainty) for s in scores if s.doubt and not s.doubt.is_withheld]
    if not reported:
        return None
    values = {"absolute_error": [score.ctr_error for score, _ in reported]}
    if all(uncertainty for _, uncertainty in reported):
        values["coverage"] = [float(s.ctr_error <= (limit or 0)) for s, limit in reported]
    return {
        "n": len(reported),
        "largest_error": max(values["absolute_error"]),
        "coverage": None,
        **statistics.describe(values, _patients([score for score, _ in reported])),
    }


def _patients(scores: Sequence[CaseScores]) -> list[Hashable]:
    return [score.case.person for score in scores]
