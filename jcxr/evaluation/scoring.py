"""Every score of one case, and the summary of many."""

import collections
import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from jcxr.data.case import Case
from jcxr.evaluation import boundary, ctr, overlap, statistics
from jcxr.imaging.structures import Masks, in_order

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
    """

    case: Case
    by_unit: dict[str, dict[str, dict[str, float]]]
    ctr: float
    reference_ctr: float | None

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
) -> CaseScores:
    """Scores the structures that are both predicted and labelled."""
    names = [name for name in truth if name in predicted]
    stacks = ([masks[name] for name in names] for masks in (predicted, truth))
    counted = overlap.overlaps(*map(np.stack, stacks)) if names else {}
    spacings = {"px": (1.0, 1.0)} | ({"mm": spacing_mm} if spacing_mm else {})
    by_unit = {
        unit: {
            name: {metric: float(values[i]) for metric, values in counted.items()}
            | boundary.boundary(predicted[name], truth[name], tolerance=tolerance, spacing=spacing)
            for i, name in enumerate(names)
        }
        for unit, spacing in spacings.items()
    }
    if not ctr.can_measure(predicted):
        return CaseScores(case, by_unit, math.nan, None)
    ours, theirs = ctr.measure(predicted), None if case.ctr else ctr.measure(truth)
    return CaseScores(
        case, by_unit, ours.ctr if ours else math.nan, theirs.ctr if theirs else case.ctr
    )


def common_unit(scores: Sequence[CaseScores]) -> str:
    """Millimetres only if every film has a spacing, so that no mean mixes units."""
    return "mm" if scores and all("mm" in score.by_unit for score in scores) else "px"


def group_of(case: Case, column: str) -> str:
    return case.columns.get(column, case.dataset if column == "dataset" else "")


def summarise(scores: Sequence[CaseScores], by: Sequence[str] = ()) -> dict[str, Any]:
    """Statistics of all `scores`, and again for each value of each column in `by`."""
    unit = common_unit(scores)
    summary = {"distance_unit": unit, **_summarise(scores, unit), "by": {}}
    for column in by:
        groups = collections.defaultdict(list)
        for score in scores:
            groups[group_of(score.case, column)].append(score)
        summary["by"][column] = {value: _summarise(groups[value], unit) for value in sorted(groups)}
    return summary


def _summarise(scores: Sequence[CaseScores], unit: str) -> dict[str, Any]:
    structures = {}
    for name in in_order(name for score in scores for name in score.by_unit[unit]):
        some = [score for score in scores if name in score.by_unit[unit]]
        values = {metric: [s.by_unit[unit][name][metric] for s in some] for metric in METRICS}
        structures[name] = statistics.describe(values, [s.case.person for s in some])
    return {"cases": len(scores), "structures": structures, "ctr": _summarise_ctr(scores)}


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
