"""From the scores of every member to one table, with intervals and paired tests."""

import collections
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from jcxr.data.case import Case
from jcxr.evaluation import lesions, statistics
from jcxr.evaluation.lesions import Tally
from jcxr.evaluation.scoring import METRICS, common_unit
from jcxr.studies.disturbances import NONE, Disturbance
from jcxr.studies.members import Member

CTR, CTR_ERROR = "ctr", "absolute_error"
SUMMARISED = ("dice", "jaccard", "precision", "recall", "hd95", CTR_ERROR)


class Cell(NamedTuple):
    """What the films of one row of the table have in common."""

    arm: str
    trained_on: str
    tested_on: str
    disturbance: str
    structure: str


OF_LESIONS = ("pooled_dice", "mean_dice", "false_alarms", "auc")
_MEANS = ("n", "mean", "ci_low", "ci_high")
_PAIRED = ("difference", "change")
_TESTS = [kind + end for kind in _PAIRED for end in ("", "_low", "_high", "_p", "_p_holm")]
SCORE_COLUMNS = (*Cell._fields, "fold", "id", *METRICS, CTR_ERROR, "distance_unit", *Tally._fields)
COLUMNS = (*Cell._fields, "metric", *_MEANS, "fold_std", "against", *_TESTS, "distance_unit")

Row = dict[str, Any]


def film_rows(
    members: Sequence[Member],
    disturbances: Sequence[Disturbance | None],
    site_of: Callable[[Case], str],
) -> list[Row]:
    """One for each film, structure and cell, with `SCORE_COLUMNS` and the film's "patient"."""
    found = [(member, each, member.scores(each)) for member in members for each in disturbances]
    unit = common_unit([film["by_unit"] for *_, films in found for film in films.values()])
    rows = []
    for member, each, films in found:
        for case in (case for case in member.division.scored if case.id in films):
            film = films[case.id]
            ratio = {} if math.isnan(film["ctr_error"]) else {CTR: {CTR_ERROR: film["ctr_error"]}}
            where = member.arm.label, member.division.site, site_of(case)
            facts = {"id": case.id, "patient": case.person, "fold": member.division.fold or None}
            for structure, values in (film["by_unit"][unit] | ratio).items():
                cell = Cell(*where, each.label if each else NONE, structure)
                tally = film.get("tallies", {}).get(structure, {})
                rows.append({**cell._asdict(), **facts, **values, **tally, "distance_unit": unit})
    return rows


def summarise(rows: Sequence[Row], baselines: Mapping[str, str]) -> list[Row]:
    """One for each cell and metric, with `COLUMNS`. Folds are pooled.

    `difference` is from the arm's baseline or, across sites, from the model of the films' own
    site. `change` is from the same model on the films undisturbed.
    """
    cells: dict[Cell, dict[str, Row]] = collections.defaultdict(dict)
    for row in rows:
        cells[Cell(*(row[name] for name in Cell._fields))][row["id"]] = row
    table = []
    for cell, films in cells.items():
        rival, against = cell._replace(arm=baselines[cell.arm]), baselines[cell.arm]
        if cell.trained_on not in ("", cell.tested_on):
            rival = cell._replace(trained_on=cell.tested_on)
            against = f"trained on {cell.tested_on}"
        others = {"difference": rival, "change": cell._replace(disturbance=NONE)}
        paired = {kind: cells[c] for kind, c in others.items() if c in cells and c != cell}
        shared = {**cell._asdict(), "against": against if "difference" in paired else ""}
        metrics = [name for name in SUMMARISED if name in next(iter(films.values()))]
        table += [shared | _statistics(metric, films, paired) for metric in metrics]
        if all("true_px" in row for row in films.values()):
            table += [shared | row for row in _lesion_statistics(films, paired)]
    for metric in (*SUMMARISED, *OF_LESIONS):
        for kind in _PAIRED:
            tested = [row for row in table if row["metric"] == metric and row.get(f"{kind}_p")]
            adjusted = statistics.holm([row[f"{kind}_p"] for row in tested])
            for row, p in zip(tested, adjusted, strict=True):
                row[f"{kind}_p_holm"] = p
    return table


def _statistics(
    metric: str, films: Mapping[str, Row], paired: Mapping[str, Mapping[str, Row]]
) -> Row:
    def values(rows: Mapping[str, Row]) -> Any:
        return np.array([rows[name][metric] if name in rows else np.nan for name in films])

    own, patients = values(films), [row["patient"] for row in films.values()]
    series = {"own": own} | {kind: own - values(other) for kind, other in paired.items()}
    summaries = statistics.describe(series, patients)
    result = {key: summaries["own"][key] for key in _MEANS}
    for kind in paired:
        about = summaries[kind]
        result |= {kind: about["mean"], f"{kind}_p": statistics.paired_p(series[kind], patients)}
        result |= {f"{kind}_low": about["ci_low"], f"{kind}_high": about["ci_high"]}
    folds = np.array([row["fold"] or 0 for row in films.values()])[~np.isnan(own)]
    means = [own[~np.isnan(own)][folds == fold].mean() for fold in np.unique(folds)]
    result["fold_std"] = float(np.std(means, ddof=1)) if len(means) > 1 else None
    return {
        "metric": metric,
        **result,
        "distance_unit": next(iter(films.values()))["distance_unit"],
    }


def _lesion_statistics(
    films: Mapping[str, Row], paired: Mapping[str, Mapping[str, Row]]
) -> list[Row]:
    """These are no means over films, so their p comes from the bootstrap too."""
    patients, names = [row["patient"] for row in films.values()], lesions.FIGURES

    def figures(rows: Mapping[str, Row]) -> statistics.Statistic:
        tallies = [Tally._make(rows[name][key] for key in Tally._fields) for name in films]
        return lambda weights: lesions.figures(weights, tallies)

    own = statistics.estimate(names, figures(films), patients)
    result = {
        name: {"metric": name, "n": len(films), "mean": own[name].pop("value"), **own[name]}
        for name in OF_LESIONS
    }
    for kind, other in paired.items():
        if all("true_px" in other.get(name, ()) for name in films):
            change = statistics.difference(figures(films), figures(other))
            about = statistics.estimate(names, change, patients)
            chances = dict(zip(names, statistics.bootstrap_p(change, patients), strict=True))
            for name, row in result.items():
                ends = {f"{kind}_{end}": about[name][f"ci_{end}"] for end in ("low", "high")}
                row |= {kind: about[name]["value"], f"{kind}_p": chances[name], **ends}
    return [
        row | {"distance_unit": next(iter(films.values()))["distance_unit"]}
        for row in result.values()
    ]
