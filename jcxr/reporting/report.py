"""Renders the reports. Each is one HTML file that needs no network."""

import base64
import collections
import dataclasses
import hashlib
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import jinja2

from jcxr.io.views import is_pa_or_unstated
from jcxr.reporting import overlays, text, trends
from jcxr.runtime.user_cache import cache_folder

if TYPE_CHECKING:  # It imports the scoring code, which predictions do not need.
    from jcxr.reporting.gallery import Gallery

Rows = Sequence[Mapping[str, Any]]

_MAX_ROWS = 2000  # Of a page's table. The CSV files hold them all.
_MAX_PICTURES = {"flagged": 200, "doubtful": 24, "ok": 48}
_DOUBTFUL = 0.045  # The uncertainty from which a CTR that is given deserves a look.
# The label and the upper end of each bar in the histogram of CTRs.
_CTR_BANDS = {"Up to 0.45": 0.45, "0.45 to 0.50": 0.5, "0.50 to 0.55": 0.55, "Above 0.55": 1}


@dataclasses.dataclass(frozen=True)
class Selection:
    """Picks the rows of `results.csv` for one part of a report, and orders them.

    Attributes:
        columns: the highest values of these come first. The id breaks ties.
        pictures: how many of the rows are pictured.
    """

    status: str
    columns: Sequence[str] = ()
    pictures: int = 0
    min_uncertainty: float = 0

    def holds(self, row: Mapping[str, Any]) -> bool:
        """Says whether `row` is one of its rows."""
        is_doubtful = row.get("ctr_uncertainty", 0) >= self.min_uncertainty
        return row["status"] == self.status and is_doubtful

    def rank(self, row: Mapping[str, Any]) -> tuple[Any, ...]:
        """Returns a key that sorts first the rows that most need a look."""
        return *(-row.get(column, 0) for column in self.columns), row["id"]

    def of(self, rows: Rows) -> list[Mapping[str, Any]]:
        """Returns its rows, in order."""
        return sorted(filter(self.holds, rows), key=self.rank)


@dataclasses.dataclass(frozen=True)
class TrainingRecord:
    """Holds what a report shows of a training run.

    Attributes:
        facts: lines of text about the run, by their labels.
        settings: the config's values, by key.
        log: the logged rows, each with its "step".
    """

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
    """Renders the report on a segmentation model's scores.

    Args:
        summary: the content of `summary.json`.
        scores: the rows of `scores.csv`.
        ratios: the rows of `ctr.csv`.
        gallery: the best and worst cases.
        training: the run that made the model, for a training report.
        comparison: the cells of an ensemble's comparison table, header first. It may be empty.
    """
    from jcxr.reporting import plots  # Matplotlib is slow to import, and predictions have no plots.

    figures = {}
    if training:
        figures["Loss curves"] = plots.loss_curves(training.log)
        figures["Validation Dice curves"] = plots.validation_curves(training.log) or ""
    if ratios:
        figures["Bland-Altman plot"] = plots.bland_altman(ratios, summary["ctr"])
        figures["Predicted against reference CTR"] = plots.ctr_scatter(ratios)
    if curves := {name: kind for name, kind in summary["lesions"].items() if kind["froc"]}:
        figures["Lesions found against false marks"] = plots.froc(curves)
    worst_first = sorted(
        scores, key=lambda row: math.inf if math.isnan(row["dice"]) else row["dice"]
    )
    return render(
        "evaluation.html",
        summary=summary,
        rows=worst_first,
        gallery=gallery,
        training=training,
        figures=figures,
        comparison=comparison,
    )


def pairs_page(summary: Mapping[str, Any], rows: Rows, training: TrainingRecord | None) -> str:
    """Renders the report on a bone suppression model, which is scored on pairs of images.

    Args:
        summary: the content of `summary.json`.
        rows: each film's scores, and under "picture" its data URI or None.
        training: the run that made the model, for a training report.
    """
    from jcxr.reporting import plots

    figures = {"Loss curves": plots.loss_curves(training.log)} if training else {}
    return render("pairs.html", summary=summary, rows=rows, training=training, figures=figures)


def galleries(lesions: Sequence[str]) -> dict[str, Selection]:
    """Returns the groups of rows of `results.csv` that the report pictures, by name.

    Flagged films and doubtful ones, which are `ok`, run from the widest interval down. All the `ok`
    ones run from the highest CTR down, and then by the score of each of `lesions`.
    """
    findings = ["ctr", *(f"{name}_score" for name in lesions)]
    return {
        "flagged": Selection("flagged", ["ctr_uncertainty", *findings], _MAX_PICTURES["flagged"]),
        "doubtful": Selection("ok", ["ctr_uncertainty"], _MAX_PICTURES["doubtful"], _DOUBTFUL),
        "ok": Selection("ok", findings, _MAX_PICTURES["ok"]),
    }


def prediction_page(
    rows: Rows,
    pictures: Mapping[str, str],
    structures: Sequence[str],
    lesions: Sequence[str] = (),
    *,
    labels: Sequence[str] = (),
    model_labelled: Sequence[str] = (),
    caveat: str,
    linked: bool = False,
    tags: Sequence[str] = (),
    studies: Rows = (),
) -> str:
    """Renders the report on a folder of predictions.

    Args:
        rows: the rows of `results.csv`.
        pictures: data URIs of overlays by film id, for the films to show.
        structures: the names of the masks, for the colour key.
        lesions: those of them that are lesions.
        labels: the columns of `cases.csv` that the model predicts.
        model_labelled: the structures that it learned from a model's outlines alone.
        caveat: why the model is not to be trusted on real films, or "".
        linked: whether each row links to its film's file in `overlays/`.
        tags: the columns that hold a header's text.
        studies: the rows of `studies.csv`.
    """
    pictured = galleries(lesions)
    selections = {"failed": Selection("failed"), **pictured}
    groups = {name: selection.of(rows) for name, selection in selections.items()}
    measured = [row for row in rows if "ctr" in row]
    return render(
        "prediction.html",
        groups={status: groups[status] for status in ("failed", "flagged", "ok")},
        galleries={name: (groups[name], each.pictures) for name, each in pictured.items()},
        rows_each=_MAX_ROWS // 2,
        bands=_count_ctr_bands(measured) if measured else {},
        unknown_views=sum(not row["view"] for row in measured),
        predicted_views=sum(row.get("view_source") == "predicted" for row in measured),
        model_labelled=model_labelled,
        pictures=pictures,
        colours=overlays.structure_colours(structures),
        lesions=lesions,
        labels=labels,
        caveat=caveat,
        linked=linked,
        tags=tags,
        skipped=collections.Counter(row["message"] for row in rows if row["status"] == "skipped"),
        reviewed=collections.Counter(row["reviewed"] for row in rows if "reviewed" in row),
        has_patients=any("patient" in row for row in rows),
        trends=trends.largest_changes(studies),
        script=(script := (Path(__file__).parent / "templates/table.js").read_text()),
        script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _count_ctr_bands(rows: Rows) -> dict[str, int]:
    """Counts the CTRs in each band. Films whose view is not comparable with PA count apart."""
    counts = dict.fromkeys(_CTR_BANDS, 0)
    for row in rows:
        if is_pa_or_unstated(row["view"]):
            band = next(label for label, top in _CTR_BANDS.items() if row["ctr"] <= top)
        elif row["view"] == "AP":
            band = "AP films, not comparable"
        else:
            band = "Unclear view, not comparable"
        counts[band] = counts.get(band, 0) + 1
    return counts


def render(template: str, **values: Any) -> str:
    """Fills a file of `templates/` with `values`, which are escaped for HTML."""
    cache = cache_folder("templates")
    environment = jinja2.Environment(
        bytecode_cache=jinja2.FileSystemBytecodeCache(str(cache)) if cache else None,
        loader=jinja2.PackageLoader("jcxr.reporting"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(number=text.number, interval=text.interval, quoted=quote)
    return environment.get_template(template).render(
        overlays=overlays, text=text, max_rows=_MAX_ROWS, **values
    )
