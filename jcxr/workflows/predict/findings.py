"""The table and the report of a batch of predictions."""

import bisect
import collections
from collections.abc import Mapping, Sequence
from typing import Any

from jcxr.io.output_folder import OutputFolder
from jcxr.reporting import report, text
from jcxr.workflows.outcome import Outcome
from jcxr.workflows.predict.film_outputs import Form
from jcxr.workflows.predict.kept_files import reconcile
from jcxr.workflows.predict.results_folder import REPORT
from jcxr.workflows.predict.results_table import write_results_table

Row = Mapping[str, Any]

_PICTURES = {"ok": 48, "flagged": 200}


class Pictures:
    """Those of the films that the report lists first, whatever order they come in."""

    def __init__(self, lesions: Sequence[str]) -> None:
        self._rank = report.ranking(lesions)
        self._kept: dict[str, list[tuple[Any, str, str]]] = {status: [] for status in _PICTURES}

    def wants(self, row: Row) -> bool:
        """May be asked on any thread."""
        kept = self._kept[row["status"]]
        return len(kept) < _PICTURES[row["status"]] or self._rank(row) < kept[-1][0]

    def offer(self, row: Row, picture: str | None) -> None:
        if picture:
            kept = self._kept[row["status"]]
            bisect.insort(kept, (self._rank(row), row["id"], picture))
            del kept[_PICTURES[row["status"]] :]

    def by_id(self) -> dict[str, str]:
        return {name: picture for kept in self._kept.values() for _, name, picture in kept}


def write_rows(out: OutputFolder, form: Form, rows: Sequence[Row]) -> list[Row]:
    """Writes `results.csv`, and returns its rows as the files that were kept allow them."""
    shown = [reconcile(out, form, row) for row in rows]
    write_results_table(out, form.columns, shown)
    return shown


def publish(out: OutputFolder, form: Form, rows: Sequence[Row], pictures: Pictures) -> Outcome:
    """Writes the table and the report of a finished batch."""
    rows = write_rows(out, form, rows)
    page = report.prediction_page(
        rows,
        pictures.by_id(),
        form.structures,
        form.lesions,
        caveat=form.caveat,
        linked=form.overlays,
    )
    out.write({REPORT: page})
    return outcome(form, rows, f" Report: {out.path / REPORT}")


def outcome(form: Form, rows: Sequence[Row], ending: str) -> Outcome:
    lines = [form.caveat]
    if len(rows) == 1 and rows[0]["status"] != "failed":
        message = rows[0]["message"].removesuffix(form.caveat)
        lines.append(f"{text.findings(rows[0], form.structures)} {message}".strip())
    verdicts = collections.Counter(row.get("enlarged") for row in rows)
    if (measured := verdicts["yes"] + verdicts["no"]) and len(rows) > 1:
        lines.append(f"The CTR is above 0.50 on {verdicts['yes']} of {measured} comparable films.")
    counts = collections.Counter(row["status"] for row in rows)
    tally = ", ".join(f"{counts[status]} {status}" for status in ("ok", "flagged", "failed"))
    failures = [row["message"] for row in rows if row["status"] == "failed"]
    return Outcome("\n".join(filter(None, [*lines, f"{tally}.{ending}"])), failures)
