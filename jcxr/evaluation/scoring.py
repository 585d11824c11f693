"""Every score of one case, and the summary of many."""

import collections
import dataclasses
import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from jcxr.data.case import Case
from jcxr.evaluation import boundary, ctr, lesions, overlap, statistics
from jcxr.imaging.structures import Masks, sort_structures

T = TypeVar("T")

METRICS = (*overlap.METRICS, *boundary.METRICS)
DEFAULT_TOLERANCE = 2.0


@dataclasses.dataclass(frozen=True, slots=True)
class CaseScores:
    """The scores of one case.

    Attributes:
        by_unit: `METRICS` by structure, with distances in "px" and, given a spacing, in "mm".
        ctr: the predicted ratio; NaN if none could be measured.
        reference_ctr: from `cases.csv`, or else from the true masks. None if there is none, or if
            the prediction is not of a kind that gives a ratio.
        tallies: for each structure that is a lesion.
        sweeps: likewise, if it has a heat map.
        background: see `lesions.background`.
    """

    case: Case
    by_unit: dict[str, dict[str, dict[str, float]]]
    ctr: float
    reference_ctr: float | None
    tallies: dict[str, lesions.Tally]
    sweeps: dict[str, np.ndarray]
    background: tuple[int, ...]

    @property
    def ctr_error(self) -> float:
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
) -> CaseScores:
    """Scores the structures that are both predicted and labelled."""
    names = [name for name in truth if name in predicted]
    counted = {name: overlap.overlap(predicted[name], truth[name]) for name in names}
    outlines = {name: boundary.Outlines(predicted[name], truth[name]) for name in names}
    spacings = {"px": (1.0, 1.0)} | ({"mm": spacing_mm} if spacing_mm else {})
    by_unit = {
        unit: {
            name: {metric: float(value) for metric, value in counted[name].items()}
            | outlines[name].metrics(tolerance=tolerance, spacing=spacing)
            for name in names
        }
        for unit, spacing in spacings.items()
    }
    ratio, reference = math.nan, None
    if ctr.can_measure(predicted):
        ours, theirs = ctr.measure(predicted), None if case.ctr else ctr.measure(truth)
        ratio, reference = ours.ctr if ours else math.nan, theirs.ctr if theirs else case.ctr
    of_lesions = _score_lesions([n for n in names if n in lesion_names], predicted, truth, heat)
    return CaseScores(case, by_unit, ratio, reference, *of_lesions)


def _score_lesions(
    names: Sequence[str], predicted: Masks, truth: Masks, heat: Masks
) -> tuple[dict[str, lesions.Tally], dict[str, np.ndarray], tuple[int, ...]]:
    marked, true = ([masks[name] for name in names] for masks in (predicted, truth))
    return (
        {name: lesions.tally(predicted[name], truth[name], heat.get(name)) for name in names},
        {name: lesions.sweep(heat[name], truth[name]) for name in names if name in heat},
        lesions.background(marked, true) if names else (),
    )


def common_unit(films: Sequence[Mapping[str, object]]) -> str:
    """Millimetres only if every film has a spacing, so that no mean mixes units."""
    return "mm" if films and all("mm" in by_unit for by_unit in films) else "px"


def group_of(case: Case, column: str) -> str:
    return case.columns.get(column, case.dataset if column == "dataset" else "")


def grouped(items: Sequence[T], keys: Sequence[str]) -> dict[str, list[T]]:
    groups = collections.defaultdict(list)
    for item, key in zip(items, keys, strict=True):
        groups[key].append(item)
    return {key: groups[key] for key in sorted(groups)}


def summarise(scores: Sequence[CaseScores], by: Sequence[str] = ()) -> dict[str, Any]:
    """Statistics of all `scores`, and again for each value of each column in `by`."""
    unit = common_unit([score.by_unit for score in scores])
    summary = {"distance_unit": unit, **_summarise(scores, unit), "by": {}}
    for column in by:
        groups = grouped(scores, [group_of(score.case, column) for score in scores])
        summary["by"][column] = {value: _summarise(some, unit) for value, some in groups.items()}
    return summary


def _summarise(scores: Sequence[CaseScores], unit: str) -> dict[str, Any]:
    structures = {}
    for name in sort_structures(name for score in scores for name in score.by_unit[unit]):
        some = [score for score in scores if name in score.by_unit[unit]]
        values = {metric: [s.by_unit[unit][name][metric] for s in some] for metric in METRICS}
        structures[name] = statistics.describe(values, [s.case.person for s in some])
    return {
        "cases": len(scores),
        "structures": structures,
        "ctr": _summarise_ctr(scores),
    } | _summarise_lesions(scores)


def _summarise_lesions(scores: Sequence[CaseScores]) -> dict[str, Any]:
    each = {}
    for name in sort_structures(name for score in scores for name in score.tallies):
        some = [score for score in scores if name in score.tallies]
        sweeps = [score.sweeps[name] for score in some if name in score.sweeps]
        tallies, patients = [s.tallies[name] for s in some], [s.case.person for s in some]
        each[name] = lesions.summarise(tallies, sweeps, patients)
    if not (whole := [score for score in scores if each and len(score.tallies) == len(each)]):
        return {"lesions": each, "lesion_classes": None}
    films, patients = [s.tallies for s in whole], [s.case.person for s in whole]
    classes = lesions.summarise_classes(films, [s.background for s in whole], patients)
    return {"lesions": each, "lesion_classes": classes}


def _summarise_ctr(scores: Sequence[CaseScores]) -> dict[str, Any] | None:
    scores = [score for score in scores if score.reference_ctr is not None]
    if not scores:
        return None
    predicted, reference = np.array([(s.ctr, s.reference_ctr) for s in scores]).T
    patients = [score.case.person for score in scores]
    return {
        "n": len(scores),
        "missed": int(np.isnan(predicted).sum()),
        "enlarged": int((reference > ctr.ENLARGED).sum()),
        **statistics.describe({"absolute_error": [s.ctr_error for s in scores]}, patients),
        **statistics.agreement(predicted, reference, patients),
    }
