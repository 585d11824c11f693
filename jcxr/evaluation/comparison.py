"""An ensemble's members and its variants side by side, on the same films."""

from collections.abc import Mapping, Sequence
from typing import Any

from jcxr.evaluation import lesions, statistics
from jcxr.evaluation.scoring import CaseScores
from jcxr.imaging.structures import sort_structures

COLUMNS = ("kind", "name", "structure", "dice", *lesions.FIGURES, "gain", "gain_low", "gain_high")


def compare(scores: Mapping[tuple[str, str], Sequence[CaseScores]]) -> list[dict[str, Any]]:
    """`COLUMNS`, from scores by kind and name.

    `gain` is in Dice, pooled for a lesion, over the "member" that does best on these very films.
    """
    films, rows = next(iter(scores.values())), []
    for structure in sort_structures(name for film in films for name in film.by_unit["px"]):
        chosen = [n for n, film in enumerate(films) if structure in film.by_unit["px"]]
        patients = [films[n].case.person for n in chosen]
        names = lesions.FIGURES if structure in films[chosen[0]].tallies else ("dice",)
        each = {key: _figures([own[n] for n in chosen], structure) for key, own in scores.items()}
        values = {key: statistics.estimate(names, each[key], patients) for key in each}
        members = [key for key in each if key[0] == "member"]
        best = max(members, key=lambda key: values[key][names[0]]["value"] or 0)
        for key, own in values.items():
            change = statistics.difference(each[key], each[best])
            gain = statistics.estimate(names, change, patients)[names[0]]
            row = {"kind": key[0], "name": key[1], "structure": structure, "gain": gain["value"]}
            row |= {"gain_low": gain["ci_low"], "gain_high": gain["ci_high"]}
            rows.append(row | {name: own[name]["value"] for name in names})
    return rows


def _figures(films: Sequence[CaseScores], structure: str) -> statistics.Statistic:
    if structure not in films[0].tallies:
        return statistics.mean_of([film.by_unit["px"][structure]["dice"] for film in films])
    return lambda weights: lesions.figures(weights, [film.tallies[structure] for film in films])
