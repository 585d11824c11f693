"""Reports: each is one HTML file that needs no network and runs no script."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import jinja2

from jcxr.reporting import overlays, text
from jcxr.reporting.gallery import Gallery

Rows = Sequence[Mapping[str, Any]]

_MAX_ROWS = 2000  # The CSV files hold them all.


@dataclasses.dataclass(frozen=True)
class TrainingRecord:
    facts: Mapping[str, str]
    settings: Mapping[str, Any]
    log: Rows


def evaluation_page(
    summary: Mapping[str, Any],
    scores: Rows,
    ratios: Rows,
    gallery: Gallery,
    training: TrainingRecord | None,
) -> str:
    from jcxr.reporting import plots  # Predictions have no plots, so need not wait for Matplotlib.

    figures = {}
    if training:
        figures["Loss curves"] = plots.loss_curves(training.log)
        figures["Validation Dice curves"] = plots.validation_curves(training.log) or ""
    if ratios:
        figures["Bland-Altman plot"] = plots.bland_altman(ratios, summary["ctr"])
        figures["Predicted against reference CTR"] = plots.ctr_scatter(ratios)
    scores = sorted(scores, key=lambda row: row["dice"] if row["dice"] == row["dice"] else 2)
    return _render(
        "evaluation.html",
        summary=summary,
        rows=scores,
        gallery=gallery,
        training=training,
        figures=figures,
    )


def prediction_page(
    rows: Rows, pictures: Mapping[str, str], structures: Sequence[str], *, synthetic: bool
) -> str:
    rows = sorted(rows, key=lambda row: row["status"])  # Failed, then flagged, then ok.
    colours = overlays.structure_colours(structures)
    return _render(
        "prediction.html", rows=rows, pictures=pictures, colours=colours, synthetic=synthetic
    )


def _render(template: str, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("jcxr.reporting"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(number=text.number, interval=text.interval)
    return environment.get_template(template).render(
        overlays=overlays, max_rows=_MAX_ROWS, **values
    )
