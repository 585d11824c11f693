"""Compares an ensemble's members and variants on the same films."""

from collections.abc import Mapping, Sequence
from typing import Any

from jcxr.evaluation import lesions, statistics
from jcxr.evaluation.scoring import CaseScores
from jcxr.imaging.structures import sort_structures

COLUMNS = ("kind", "name", "structure", "dice", *lesions.METRICS, "gain", "gain_low", "gain_high")

# The scores of each model, under its kind (such as "member") and its name.
ScoresByModel = Mapping[tuple[str, str], Sequence[CaseScores]]


def compare(scores: ScoresByModel) -> list[dict[str, Any]]:
    """Returns the rows of `comparison.csv`: one with `COLUMNS` for each structure and model.

    Every model's scores must be of the same films, in the same order. `gain` is a model's Dice,
    pooled for a lesion, less that of the "member" that does best on these same films.
    """
    films = next(iter(scores.values()))
    rows = []
    for structure in sort_structures(name for film in films for name in film.by_unit["px"]):
        indices = [i for i, film in enumerate(films) if structure in film.by_unit["px"]]
        labelled = {model: [own[i] for i in indices] for model, own in scores.items()}
        rows += _compare_on(structure, labelled)
    return rows


def _compare_on(structure: str, scores: ScoresByModel) -> list[dict[str, Any]]:
    """Returns one structure's rows, from the scores of the films that are labelled with it."""
    films = next(iter(scores.values()))
    patients = [film.case.person for film in films]
    metrics = lesions.METRICS if structure in films[0].tallies else ("dice",)
    dice = metrics[0]
    by_model = {model: _statistic(own, structure) for model, own in scores.items()}
    estimates = {
        model: statistics.estimate(metrics, statistic, patients)
        for model, statistic in by_model.items()
    }
    members = [(kind, name) for kind, name in scores if kind == "member"]
    best = max(members, key=lambda model: estimates[model][dice]["value"] or 0)
    rows = []
    for (kind, name), estimate in estimates.items():
        difference = statistics.difference(by_model[kind, name], by_model[best])
        gain = statistics.estimate(metrics, difference, patients)[dice]
        row = {"kind": kind, "name": name, "structure": structure, "gain": gain["value"]}
        row |= {"gain_low": gain["ci_low"], "gain_high": gain["ci_high"]}
        rows.append(row | {metric: estimate[metric]["value"] for metric in metrics})
    return rows


def _statistic(films: Sequence[CaseScores], structure: str) -> statistics.Statistic:
    """Returns the statistic of an organ's mean Dice, or of all of a lesion's metrics."""
    if structure in films[0].tallies:
        return lesions.statistic_of([film.tallies[structure] for film in films])
    return statistics.mean_of([film.by_unit["px"][structure]["dice"] for film in films])
