"""Reports: each is one HTML file that needs no network and runs no script."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import jinja2

from jcxr.io.views import is_comparable
from jcxr.reporting import overlays, text

if TYPE_CHECKING:  # Predictions need not wait for what scoring imports.
    from jcxr.reporting.gallery import Gallery

Rows = Sequence[Mapping[str, Any]]

_MAX_ROWS = 2000  # The CSV files hold them all.
_BANDS = {"Up to 0.45": 0.45, "0.45 to 0.50": 0.5, "0.50 to 0.55": 0.55, "Above 0.55": 1}


@dataclasses.dataclass(frozen=True)
class TrainingRecord:
    facts: Mapping[str, str]
    settings: Mapping[str, Any]
    log: Rows


def evaluation_page(
    summary: Mapping[str, Any],
    scores: Rows,
    ratios: Rows,
    gallery: "Gallery",
    training: TrainingRecord | None,
    comparison: Sequence[Sequence[str]],
) -> str:
    from jcxr.reporting import plots  # Predictions have no plots, so need not wait for Matplotlib.

    figures = {}
    if training:
        figures["Loss curves"] = plots.loss_curves(training.log)
        figures["Validation Dice curves"] = plots.validation_curves(training.log) or ""
    if ratios:
        figures["Bland-Altman plot"] = plots.bland_altman(ratios, summary["ctr"])
        figures["Predicted against reference CTR"] = plots.ctr_scatter(ratios)
    if curves := {name: kind for name, kind in summary["lesions"].items() if kind["froc"]}:
        figures["Lesions found against false marks"] = plots.froc(curves)
    scores = sorted(scores, key=lambda row: row["dice"] if row["dice"] == row["dice"] else 2)
    return render(
        "evaluation.html",
        summary=summary,
        rows=scores,
        gallery=gallery,
        training=training,
        figures=figures,
        comparison=comparison,
    )


def pairs_page(summary: Mapping[str, Any], rows: Rows, training: TrainingRecord | None) -> str:
    from jcxr.reporting import plots

    figures = {"Loss curves": plots.loss_curves(training.log)} if training else {}
    return render("pairs.html", summary=summary, rows=rows, training=training, figures=figures)


def ranking(lesions: Sequence[str]) -> Callable[[Mapping[str, Any]], tuple[Any, ...]]:
    """Puts first the films that most need a look: those of the highest CTR, or lesion score."""
    order = ["ctr", *(f"{name}_score" for name in lesions)]
    return lambda row: (*(-row.get(key, 0) for key in order), row["id"])


def prediction_page(
    rows: Rows,
    pictures: Mapping[str, str],
    structures: Sequence[str],
    lesions: Sequence[str] = (),
    *,
    caveat: str,
    linked: bool = False,
) -> str:
    """With `linked`, each row leads to its film's file in `overlays/`."""
    rows = sorted(rows, key=ranking(lesions))
    measured = [row for row in rows if "ctr" in row]
    return render(
        "prediction.html",
        groups={s: [r for r in rows if r["status"] == s] for s in ("failed", "flagged", "ok")},
        rows_each=_MAX_ROWS // 2,
        bands=_bands(measured) if measured else {},
        unknown_views=sum(not row["view"] for row in measured),
        pictures=pictures,
        colours=overlays.structure_colours(structures),
        lesions=lesions,
        caveat=caveat,
        linked=linked,
    )


def _bands(rows: Rows) -> dict[str, int]:
    """How many ratios lie in each band."""
    bands = dict.fromkeys(_BANDS, 0)
    for row in rows:
        band = next(label for label, top in _BANDS.items() if row["ctr"] <= top)
        if not is_comparable(row["view"]):
            band = f"{'AP films' if row['view'] == 'AP' else 'Unclear view'}, not comparable"
        bands[band] = bands.get(band, 0) + 1
    return bands


def render(template: str, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("jcxr.reporting"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(number=text.number, interval=text.interval, quoted=quote)
    return environment.get_template(template).render(
        overlays=overlays, text=text, max_rows=_MAX_ROWS, **values
    )
