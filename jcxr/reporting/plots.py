"""Plots, as pictures that a page can embed."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jcxr.evaluation.ctr import ENLARGED
from jcxr.reporting.overlays import FALSE_MARK, HIT, data_uri

Rows = Sequence[Mapping[str, Any]]


def loss_curves(log: Rows) -> str:
    axes = _axes("Step", "Loss")
    _curve(axes, log, "train/loss", "training")
    _curve(axes, log, "val/loss", "validation", marker="o")
    axes.set_yscale("log")
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_formatter("{x:g}")
    return _encode(axes)


def validation_curves(log: Rows) -> str | None:
    keys = dict.fromkeys(key for row in log for key in row if key.startswith("val/dice/"))
    if not keys:
        return None
    axes = _axes("Step", "Validation Dice, on the network's grid")
    for key in keys:
        _curve(axes, log, key, key.removeprefix("val/dice/"), marker="o")
    return _encode(axes)


def bland_altman(ratios: Rows, agreement: Mapping[str, Any]) -> str:
    predicted, reference = _pairs(ratios)
    axes = _axes("Mean of predicted and reference CTR", "Predicted minus reference")
    axes.scatter((predicted + reference) / 2, predicted - reference, 16, HIT, alpha=0.7)
    for key, style in (("upper_limit", "--"), ("bias", "-"), ("lower_limit", "--")):
        if (value := agreement[key]["value"]) is not None:
            label = f"{key.replace('_', ' ')} {value:+.3f}"
            axes.axhline(value, color=FALSE_MARK, linestyle=style, linewidth=1, label=label)
    return _encode(axes)


def ctr_scatter(ratios: Rows) -> str:
    predicted, reference = _pairs(ratios)
    axes = _axes("Reference CTR", "Predicted CTR")
    axes.scatter(reference, predicted, 16, HIT, alpha=0.7)
    axes.axline((ENLARGED, ENLARGED), slope=1, color="grey", linewidth=1, label="equal")
    axes.axhline(ENLARGED, color=FALSE_MARK, linestyle=":", label=f"{ENLARGED:.2f}")
    axes.axvline(ENLARGED, color=FALSE_MARK, linestyle=":")
    return _encode(axes)


def froc(lesions: Mapping[str, Mapping[str, Any]]) -> str:
    """A curve for each kind, over thresholds of its heat map, and a dot for its masks."""
    axes = _axes("False marks for each film", "Share of lesions found")
    for name, kind in lesions.items():
        points = [(point["false_marks"], point["sensitivity"]) for point in kind["froc"]]
        (line,) = axes.plot(*zip(*points, strict=True), ".-", label=literal(name))
        own = (kind[key]["value"] for key in ("false_marks_per_film", "lesion_sensitivity"))
        axes.plot(*own, "o", color=line.get_color())
    axes.set(xlim=0, ylim=(0, 1.02))
    return _encode(axes)


def png(figure: Figure) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=150)
    return file.getvalue()


def literal(text: str) -> str:
    """Users' text, of which Matplotlib is to read none as mathematics."""
    return text.replace("$", r"\$")


def _pairs(ratios: Rows) -> np.ndarray:
    return np.array([(row["ctr"], row["reference"]) for row in ratios]).T


def _axes(x: str, y: str) -> Axes:
    figure = Figure(figsize=(5.6, 3.6))
    axes = figure.add_axes((0.15, 0.14, 0.83, 0.83), xlabel=x, ylabel=y)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    return axes


def _curve(axes: Axes, log: Rows, key: str, label: str, marker: str = "") -> None:
    if points := [(row["step"], row[key]) for row in log if key in row]:
        axes.plot(*zip(*points, strict=True), label=literal(label), marker=marker, markersize=3)


def _encode(axes: Axes) -> str:
    if axes.get_legend_handles_labels()[0]:
        axes.legend(fontsize=9)
    return data_uri("image/png", png(axes.get_figure(root=True)))  # type: ignore[arg-type]
