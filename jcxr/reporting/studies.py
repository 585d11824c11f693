"""Presents a study's results as cells of text, as a plot and as a page.

Throughout, `rows` are the rows of the study's `table.csv`.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jcxr.reporting import plots, report
from jcxr.reporting.overlays import data_uri
from jcxr.reporting.text import LESION_TITLES, interval, number

Rows = Sequence[Mapping[str, Any]]

_KEY_COLUMNS = ("arm", "trained_on", "tested_on", "disturbance", "structure")
_METRIC_TITLES = {
    "dice": "Dice",
    "jaccard": "Jaccard (IoU)",
    "precision": "Precision",
    "recall": "Recall",
    "hd95": "HD95 ({unit})",
    "absolute_error": "CTR error",
    **LESION_TITLES,
}
_MAX_INCHES = 200


def table_cells(rows: Rows, metric: str) -> list[list[str]]:
    """Formats the rows of one `metric` as a table of text cells, with a header first.

    Empty columns are left out, and so are sites and disturbances that are the same in every row.
    """
    rows = [row for row in rows if row["metric"] == metric]
    digits = 2 if metric == "hd95" else 4

    def estimates(value: str, bounds: str) -> list[str]:
        return [_format_estimate(row, value, bounds, digits) for row in rows]

    columns = []  # Each is a heading and its cells.
    for key in _KEY_COLUMNS:
        if key in ("arm", "structure") or _varies(rows, key):
            columns.append((key.replace("_", " "), [row[key] for row in rows]))
    columns.append(("n", [str(row["n"]) for row in rows]))
    columns.append((f"{_title(rows, metric)} [95% interval]", estimates("mean", "ci")))
    columns.append(("against", [_baseline_label(row) for row in rows]))
    for kind, heading in (("difference", "difference"), ("change", "change by disturbance")):
        key = f"{kind}_p_holm"
        columns.append((heading, estimates(kind, kind)))
        columns.append(("p (Holm)", [number(row[key]) if key in row else "" for row in rows]))
    filled = [[heading, *cells] for heading, cells in columns if any(cells)]
    return [list(line) for line in zip(*filled, strict=True)]


def plot(rows: Rows, metric: str) -> bytes:
    """Plots the means and intervals of one `metric`, and returns the bytes of a PNG file.

    It has a panel for each structure, a line for each arm and a colour for each disturbance.
    """
    rows = [row for row in rows if row["metric"] == metric and row["mean"] is not None]
    row_labels = _arm_labels(rows)
    labels = list(dict.fromkeys(row_labels))
    structures = _distinct(rows, "structure")
    disturbances = _distinct(rows, "disturbance")

    width = 1 + 0.075 * max(map(len, labels), default=0) + 3.6 * len(structures)
    height = 1.4 + len(labels) * (0.25 + 0.06 * len(disturbances))
    size = min(max(width, 7), _MAX_INCHES), min(height, _MAX_INCHES)
    figure = Figure(size, layout="constrained")
    panels = figure.subplots(1, len(structures) or 1, sharey=True, squeeze=False)[0]

    markers = {}
    for row, label in zip(rows, row_labels, strict=True):
        axes = panels[structures.index(row["structure"])]
        index = disturbances.index(row["disturbance"])
        colour = f"C{index}"
        # The disturbances of one arm spread out around its line.
        y = labels.index(label) + 0.8 * ((index + 0.5) / len(disturbances) - 0.5)
        (marker,) = axes.plot(row["mean"], y, "o", color=colour, markersize=4)
        markers[row["disturbance"]] = marker
        if row["ci_low"] is not None:
            axes.hlines(y, row["ci_low"], row["ci_high"], colour, linewidth=1.2)
    for axes, structure in zip(panels, structures, strict=False):
        _style_panel(axes, structure, _title(rows, metric), labels)
    if len(disturbances) > 1:
        figure.legend(markers.values(), markers, loc="outside lower center", ncols=5, fontsize=9)
    return plots.encode_png(figure)


def page(
    rows: Rows, metric: str, picture: bytes, about: str, failures: Sequence[str], changed: Rows = ()
) -> str:
    """Renders a study's HTML report, with a table for each metric.

    Args:
        rows: the rows of all the metrics.
        metric: the one whose table comes first.
        picture: the PNG from `plot`.
        about: a phrase that says which films were scored.
        failures: notices to show at the top.
        changed: the rows of `changed.csv`.
    """
    metrics = dict.fromkeys([metric, *_distinct(rows, "metric")])
    tables = {_title(rows, name): table_cells(rows, name) for name in metrics}
    picture_uri = data_uri("image/png", picture)
    return report.render(
        "study.html", tables=tables, plot=picture_uri, about=about, notes=failures, changed=changed
    )


def _format_estimate(row: Mapping[str, Any], value: str, bounds: str, digits: int) -> str:
    """Formats the column `value` with its interval, whose columns' names start with `bounds`."""
    if row.get(value) is None:
        return ""
    summary = {"mean": row[value], "ci_low": row[f"{bounds}_low"], "ci_high": row[f"{bounds}_high"]}
    return interval(summary, digits)


def _baseline_label(row: Mapping[str, Any]) -> str:
    """Names what the row is tested against, without the words that its own arm shares."""
    words = [word for word in row["against"].split() if word not in row["arm"].split()]
    return " ".join(words) or row["against"]


def _arm_labels(rows: Rows) -> list[str]:
    """Returns each row's label in the plot: its arm, and its sites if those vary."""
    site_keys = [key for key in ("trained_on", "tested_on") if _varies(rows, key)]
    labels = []
    for row in rows:
        sites = [f"{key.replace('_', ' ')} {row[key]}" for key in site_keys]
        labels.append(plots.escape_mathtext(", ".join([row["arm"], *sites])))
    return labels


def _style_panel(axes: Axes, structure: str, x_label: str, labels: Sequence[str]) -> None:
    """Titles a panel, lists the arms' `labels` from the top down, and shades every other arm."""
    axes.set(title=plots.escape_mathtext(structure), xlabel=x_label)
    axes.set_yticks(range(len(labels)), labels, fontsize=9)
    axes.set_ylim(len(labels) - 0.5, -0.5)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="x", alpha=0.25)
    for y in range(1, len(labels), 2):
        axes.axhspan(y - 0.5, y + 0.5, color="black", alpha=0.04, linewidth=0)


def _title(rows: Rows, metric: str) -> str:
    unit = rows[0]["distance_unit"] if rows else "px"
    return _METRIC_TITLES[metric].format(unit=unit)


def _distinct(rows: Rows, key: str) -> list[str]:
    """Returns the values in the column `key`, once each, in order of first appearance."""
    return list(dict.fromkeys(row[key] for row in rows))


def _varies(rows: Rows, key: str) -> bool:
    return len(_distinct(rows, key)) > 1
