"""A study's table as text, as a plot and as a page. Its rows are those of `table.csv`."""

from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.figure import Figure

from jcxr.reporting import plots, report
from jcxr.reporting.overlays import data_uri
from jcxr.reporting.text import LESION_TITLES, interval, number

Rows = Sequence[Mapping[str, Any]]

_KEYS = ("arm", "trained_on", "tested_on", "disturbance", "structure")
_TITLES = {"dice": "Dice", "jaccard": "Jaccard (IoU)", "precision": "Precision", "recall": "Recall"}
_TITLES |= {"hd95": "HD95 ({})", "absolute_error": "CTR error", **LESION_TITLES}
_MOST_INCHES = 200


def grid(rows: Rows, metric: str) -> list[list[str]]:
    """A header, and a line for each row of `metric`. Columns that say nothing are left out."""
    rows, digits = [row for row in rows if row["metric"] == metric], 2 if metric == "hd95" else 4

    def estimate(row: Mapping[str, Any], value: str, ends: str) -> str:
        if row.get(value) is None:
            return ""
        limits = {f"ci_{end}": row[f"{ends}_{end}"] for end in ("low", "high")}
        return interval({"mean": row[value], **limits}, digits)

    def chance(row: Mapping[str, Any], kind: str) -> str:
        return number(row[key]) if (key := f"{kind}_p_holm") in row else ""

    telling = [key for key in _KEYS if key in ("arm", "structure") or _varies(rows, key)]
    columns = [
        *([key.replace("_", " "), *(row[key] for row in rows)] for key in telling),
        ["n", *(str(row["n"]) for row in rows)],
        [f"{_title(rows, metric)} [95% interval]", *(estimate(r, "mean", "ci") for r in rows)],
        ["against", *map(_rival, rows)],
    ]
    for kind, title in (("difference", "difference"), ("change", "change by disturbance")):
        columns.append([title, *(estimate(row, kind, kind) for row in rows)])
        columns.append(["p (Holm)", *(chance(row, kind) for row in rows)])
    return [list(line) for line in zip(*(c for c in columns if any(c[1:])), strict=True)]


def plot(rows: Rows, metric: str) -> bytes:
    """Means and intervals as a PNG: a panel for each structure, a colour for each disturbance."""
    rows = [row for row in rows if row["metric"] == metric and row["mean"] is not None]
    sites = [key for key in ("trained_on", "tested_on") if _varies(rows, key)]

    def name(row: Mapping[str, Any]) -> str:
        parts = [row["arm"], *(f"{key.replace('_', ' ')} {row[key]}" for key in sites)]
        return plots.literal(", ".join(parts))

    names = list(dict.fromkeys(map(name, rows)))
    structures, kinds = (_distinct(rows, key) for key in ("structure", "disturbance"))
    width = 1 + 0.075 * max(map(len, names), default=0) + 3.6 * len(structures)
    height = 1.4 + len(names) * (0.25 + 0.06 * len(kinds))
    size = min(max(width, 7), _MOST_INCHES), min(height, _MOST_INCHES)
    figure = Figure(size, layout="constrained")
    panels = figure.subplots(1, len(structures) or 1, sharey=True, squeeze=False)[0]
    marks = {}
    for row in rows:
        axes, kind = panels[structures.index(row["structure"])], kinds.index(row["disturbance"])
        y, colour = names.index(name(row)) + 0.8 * ((kind + 0.5) / len(kinds) - 0.5), f"C{kind}"
        (marks[row["disturbance"]],) = axes.plot(row["mean"], y, "o", color=colour, markersize=4)
        if row["ci_low"] is not None:
            axes.hlines(y, row["ci_low"], row["ci_high"], colour, linewidth=1.2)
    for axes, structure in zip(panels, structures, strict=False):
        axes.set(title=plots.literal(structure), xlabel=_title(rows, metric))
        axes.set_yticks(range(len(names)), names, fontsize=9)
        axes.set_ylim(len(names) - 0.5, -0.5)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(axis="x", alpha=0.25)
        for y in range(1, len(names), 2):
            axes.axhspan(y - 0.5, y + 0.5, color="black", alpha=0.04, linewidth=0)
    if len(kinds) > 1:
        figure.legend(marks.values(), marks, loc="outside lower center", ncols=5, fontsize=9)
    return plots.png(figure)


def page(rows: Rows, metric: str, picture: bytes, about: str, failures: Sequence[str]) -> str:
    metrics = dict.fromkeys([metric, *_distinct(rows, "metric")])
    tables = {_title(rows, name): grid(rows, name) for name in metrics}
    picture_uri = data_uri("image/png", picture)
    return report.render("study.html", tables=tables, plot=picture_uri, about=about, notes=failures)


def _rival(row: Mapping[str, Any]) -> str:
    """What the row is tested against, in the words that its own arm lacks."""
    words = [word for word in row["against"].split() if word not in row["arm"].split()]
    return " ".join(words) or row["against"]


def _title(rows: Rows, metric: str) -> str:
    return _TITLES[metric].format(*_distinct(rows, "distance_unit"), "px")


def _distinct(rows: Rows, key: str) -> list[str]:
    return list(dict.fromkeys(row[key] for row in rows))


def _varies(rows: Rows, key: str) -> bool:
    return len(_distinct(rows, key)) > 1
