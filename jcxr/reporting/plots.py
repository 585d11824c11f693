"""Draws the reports' plots with Matplotlib, as PNG data URIs that a page can embed."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jcxr.evaluation.ctr import ENLARGED
from jcxr.reporting.overlays import data_uri

Rows = Sequence[Mapping[str, Any]]

# Okabe and Ito's blue and vermilion, as in the overlays.
_POINT_COLOUR = "#0072b2"
_LINE_COLOUR = "#d55e00"


def loss_curves(log: Rows) -> str:
    """Plots the training and validation loss of a run's `log` against the step."""
    axes = _new_axes("Step", "Loss")
    _plot_logged(axes, log, "train/loss", "training")
    _plot_logged(axes, log, "val/loss", "validation", marker="o")
    axes.set_yscale("log")
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_formatter("{x:g}")
    return _png_uri(axes)


def validation_curves(log: Rows) -> str | None:
    """Plots each structure's validation Dice against the step. Returns None if none is logged."""
    keys = dict.fromkeys(key for row in log for key in row if key.startswith("val/dice/"))
    if not keys:
        return None
    axes = _new_axes("Step", "Validation Dice, on the network's grid")
    for key in keys:
        _plot_logged(axes, log, key, key.removeprefix("val/dice/"), marker="o")
    return _png_uri(axes)


def bland_altman(ratios: Rows, agreement: Mapping[str, Any]) -> str:
    """Plots each CTR's error against the mean of it and its reference.

    Args:
        ratios: the rows of `ctr.csv`.
        agreement: the bias and the limits of agreement, from `statistics.agreement`.
    """
    predicted, reference = _predicted_and_reference(ratios)
    axes = _new_axes("Mean of predicted and reference CTR", "Predicted minus reference")
    axes.scatter((predicted + reference) / 2, predicted - reference, 16, _POINT_COLOUR, alpha=0.7)
    for key, style in (("upper_limit", "--"), ("bias", "-"), ("lower_limit", "--")):
        if (value := agreement[key]["value"]) is not None:
            label = f"{key.replace('_', ' ')} {value:+.3f}"
            axes.axhline(value, color=_LINE_COLOUR, linestyle=style, linewidth=1, label=label)
    return _png_uri(axes)


def ctr_scatter(ratios: Rows) -> str:
    """Plots the predicted against the reference CTR, from the rows of `ctr.csv`."""
    predicted, reference = _predicted_and_reference(ratios)
    axes = _new_axes("Reference CTR", "Predicted CTR")
    axes.scatter(reference, predicted, 16, _POINT_COLOUR, alpha=0.7)
    axes.axline((ENLARGED, ENLARGED), slope=1, color="grey", linewidth=1, label="equal")
    axes.axhline(ENLARGED, color=_LINE_COLOUR, linestyle=":", label=f"{ENLARGED:.2f}")
    axes.axvline(ENLARGED, color=_LINE_COLOUR, linestyle=":")
    return _png_uri(axes)


def froc(lesions: Mapping[str, Mapping[str, Any]]) -> str:
    """Plots an FROC curve for each kind of lesion, from its `lesions.summarise`.

    A curve runs over thresholds of the heat map. A larger dot marks the predicted masks.
    """
    axes = _new_axes("False marks for each film", "Share of lesions found")
    for name, summary in lesions.items():
        false_marks = [point["false_marks"] for point in summary["froc"]]
        sensitivities = [point["sensitivity"] for point in summary["froc"]]
        (line,) = axes.plot(false_marks, sensitivities, ".-", label=escape_mathtext(name))
        axes.plot(
            summary["false_marks_per_film"]["value"],
            summary["lesion_sensitivity"]["value"],
            "o",
            color=line.get_color(),
        )
    axes.set(xlim=0, ylim=(0, 1.02))
    return _png_uri(axes)


def encode_png(figure: Figure) -> bytes:
    """Renders `figure` as the bytes of a PNG file."""
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=150)
    return file.getvalue()


def escape_mathtext(text: str) -> str:
    """Escapes a user's text, so that Matplotlib reads none of it as mathematics."""
    return text.replace("$", r"\$")


def _predicted_and_reference(ratios: Rows) -> np.ndarray:
    return np.array([(row["ctr"], row["reference"]) for row in ratios]).T


def _new_axes(x_label: str, y_label: str) -> Axes:
    figure = Figure(figsize=(5.6, 3.6))
    axes = figure.add_axes((0.15, 0.14, 0.83, 0.83), xlabel=x_label, ylabel=y_label)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    return axes


def _plot_logged(axes: Axes, log: Rows, key: str, label: str, marker: str = "") -> None:
    """Plots the values of `key` against the step, if `log` has any."""
    if rows := [row for row in log if key in row]:
        steps = [row["step"] for row in rows]
        values = [row[key] for row in rows]
        axes.plot(steps, values, label=escape_mathtext(label), marker=marker, markersize=3)


def _png_uri(axes: Axes) -> str:
    """Adds a legend if anything has a label, and returns the figure as a data URI."""
    if axes.get_legend_handles_labels()[0]:
        axes.legend(fontsize=9)
    return data_uri("image/png", encode_png(axes.get_figure(root=True)))  # type: ignore[arg-type]
