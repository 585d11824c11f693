"""Summarises the scores of a study's members in one table, with intervals and paired tests."""

import collections
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from jcxr.data.case import Case
from jcxr.evaluation import lesions, statistics
from jcxr.evaluation.lesions import Tally
from jcxr.evaluation.scoring import METRICS, common_unit
from jcxr.studies.disturbances import UNDISTURBED, Disturbance
from jcxr.studies.members import Member

# The tables list the CTR as one more structure, whose only metric is its error.
CTR = "ctr"
CTR_ERROR = "absolute_error"
MEAN_METRICS = ("dice", "jaccard", "precision", "recall", "hd95", CTR_ERROR)
LESION_METRICS = ("pooled_dice", "mean_dice", "false_alarms", "auc")


class Condition(NamedTuple):
    """Identifies the film scores that one row of the table summarises."""

    arm: str
    trained_on: str
    tested_on: str
    disturbance: str
    structure: str


_MEAN_COLUMNS = ("n", "mean", "ci_low", "ci_high")
_COMPARISONS = ("difference", "change")
_TEST_SUFFIXES = ("", "_low", "_high", "_p", "_p_holm")
_TEST_COLUMNS = [kind + suffix for kind in _COMPARISONS for suffix in _TEST_SUFFIXES]

# The columns of `scores.csv`, and those of `table.csv`.
SCORE_COLUMNS = (
    *Condition._fields,
    "fold",
    "id",
    *METRICS,
    CTR_ERROR,
    "distance_unit",
    *Tally._fields,
)
COLUMNS = (
    *Condition._fields,
    "metric",
    *_MEAN_COLUMNS,
    "fold_std",
    "against",
    *_TEST_COLUMNS,
    "distance_unit",
)

Row = dict[str, Any]
RowsById = Mapping[str, Row]  # One condition's rows of `scores.csv`, by film id.


def film_rows(
    members: Sequence[Member],
    disturbances: Sequence[Disturbance | None],
    site_of: Callable[[Case], str],
) -> list[Row]:
    """Reads the members' stored scores as the rows of `scores.csv`.

    Args:
        members: those that have been scored under all of `disturbances`.
        disturbances: None stands for the films as they are.
        site_of: gives the site that a film came from.

    Returns:
        A row for each film and `Condition`, with `SCORE_COLUMNS` and the film's "patient".
    """
    scored = []
    for member, disturbance in itertools.product(members, disturbances):
        label = disturbance.label if disturbance else UNDISTURBED
        scored.append((member, label, member.scores(disturbance)))
    unit = common_unit([film["by_unit"] for _, _, films in scored for film in films.values()])

    rows = []
    for member, label, films in scored:
        division = member.division
        for case in division.scored:
            if case.id not in films:
                continue
            shared = {
                "arm": member.arm.label,
                "trained_on": division.site,
                "tested_on": site_of(case),
                "disturbance": label,
                "id": case.id,
                "patient": case.person,
                "fold": division.fold or None,
                "distance_unit": unit,
            }
            rows += [shared | row for row in _structure_rows(films[case.id], unit)]
    return rows


def _structure_rows(film: Mapping[str, Any], unit: str) -> list[Row]:
    """Splits one film's stored scores into a row for each structure, and one for any CTR."""
    tallies = film.get("tallies", {})
    metrics = dict(film["by_unit"][unit])
    if not math.isnan(film["ctr_error"]):
        metrics[CTR] = {CTR_ERROR: film["ctr_error"]}
    return [
        {"structure": structure, **values, **tallies.get(structure, {})}
        for structure, values in metrics.items()
    ]


def summarise(rows: Sequence[Row], baselines: Mapping[str, str]) -> list[Row]:
    """Returns the rows of `table.csv`: one with `COLUMNS` for each condition and metric.

    Folds are pooled. `difference` is from the arm's baseline or, across sites, from the model that
    was trained on the films' own site. `change` is from the same model on the undisturbed films.

    Args:
        rows: the result of `film_rows`.
        baselines: maps each arm's label to that of the arm that it is tested against.
    """
    by_condition: dict[Condition, dict[str, Row]] = collections.defaultdict(dict)
    for row in rows:
        condition = Condition._make(row[name] for name in Condition._fields)
        by_condition[condition][row["id"]] = row

    table = []
    for condition, films in by_condition.items():
        baseline, baseline_label = _baseline_of(condition, baselines)
        undisturbed = condition._replace(disturbance=UNDISTURBED)
        controls = {}
        for kind, other in (("difference", baseline), ("change", undisturbed)):
            if other in by_condition and other != condition:
                controls[kind] = by_condition[other]
        first = next(iter(films.values()))
        shared = {
            **condition._asdict(),
            "against": baseline_label if "difference" in controls else "",
            "distance_unit": first["distance_unit"],
        }
        for metric in MEAN_METRICS:
            if metric in first:
                table.append(shared | _mean_row(metric, films, controls))
        if all("true_px" in row for row in films.values()):
            table += [shared | row for row in _lesion_rows(films, controls)]
    _add_holm_p_values(table)
    return table


def _baseline_of(condition: Condition, baselines: Mapping[str, str]) -> tuple[Condition, str]:
    """Returns the condition that `condition` is tested against, and a label for it."""
    site = condition.tested_on
    if condition.trained_on not in ("", site):
        return condition._replace(trained_on=site), f"trained on {site}"
    arm = baselines[condition.arm]
    return condition._replace(arm=arm), arm


def _add_holm_p_values(table: Sequence[Row]) -> None:
    """Adds adjusted p-values in place. The tests of one metric in one column are a family."""
    for metric, kind in itertools.product((*MEAN_METRICS, *LESION_METRICS), _COMPARISONS):
        tested = [row for row in table if row["metric"] == metric and row.get(f"{kind}_p")]
        adjusted = statistics.holm([row[f"{kind}_p"] for row in tested])
        for row, p_value in zip(tested, adjusted, strict=True):
            row[f"{kind}_p_holm"] = p_value


def _mean_row(metric: str, films: RowsById, controls: Mapping[str, RowsById]) -> Row:
    """Summarises a metric's mean over `films`, and tests it against each of `controls`."""

    def paired_values(rows: RowsById) -> Any:
        return np.array([rows[name][metric] if name in rows else np.nan for name in films])

    values = paired_values(films)
    patients = [row["patient"] for row in films.values()]
    differences = {kind: values - paired_values(control) for kind, control in controls.items()}
    summaries = statistics.describe({"values": values, **differences}, patients)
    row: Row = {"metric": metric}
    row |= {column: summaries["values"][column] for column in _MEAN_COLUMNS}
    for kind in controls:
        row[kind] = summaries[kind]["mean"]
        row[f"{kind}_low"] = summaries[kind]["ci_low"]
        row[f"{kind}_high"] = summaries[kind]["ci_high"]
        row[f"{kind}_p"] = statistics.paired_p(differences[kind], patients)
    folds = np.array([film["fold"] or 0 for film in films.values()])
    row["fold_std"] = _std_of_fold_means(values, folds)
    return row


def _std_of_fold_means(values: np.ndarray, folds: np.ndarray) -> float | None:
    """Returns the sample standard deviation of the folds' means, or None for fewer than two."""
    known = ~np.isnan(values)
    means = [values[known & (folds == fold)].mean() for fold in np.unique(folds[known])]
    return float(np.std(means, ddof=1)) if len(means) > 1 else None


def _lesion_rows(films: RowsById, controls: Mapping[str, RowsById]) -> list[Row]:
    """Summarises each of `LESION_METRICS` over `films`, and tests it against each of `controls`.

    These metrics are not plain means over films, so their p-values come from the bootstrap.
    """
    patients = [row["patient"] for row in films.values()]

    def paired_statistic(rows: RowsById) -> statistics.Statistic:
        return lesions.statistic_of([_tally_of(rows[name]) for name in films])

    statistic = paired_statistic(films)
    estimates = statistics.estimate(lesions.METRICS, statistic, patients)
    rows: dict[str, Row] = {}
    for metric in LESION_METRICS:
        rows[metric] = {
            "metric": metric,
            "n": len(films),
            "mean": estimates[metric]["value"],
            "ci_low": estimates[metric]["ci_low"],
            "ci_high": estimates[metric]["ci_high"],
        }
    for kind, control in controls.items():
        if not all("true_px" in control.get(name, ()) for name in films):
            continue
        difference = statistics.difference(statistic, paired_statistic(control))
        differences = statistics.estimate(lesions.METRICS, difference, patients)
        p_values = statistics.bootstrap_p(difference, patients)
        for metric, row in rows.items():
            row[kind] = differences[metric]["value"]
            row[f"{kind}_low"] = differences[metric]["ci_low"]
            row[f"{kind}_high"] = differences[metric]["ci_high"]
            row[f"{kind}_p"] = p_values[lesions.METRICS.index(metric)]
    return list(rows.values())


def _tally_of(row: Row) -> Tally:
    return Tally._make(row[field] for field in Tally._fields)
