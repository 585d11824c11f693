"""The table and the report of a batch of predictions."""

import bisect
import collections
import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jcxr.io.files import write_text
from jcxr.io.tables import write_table
from jcxr.reporting import report, text
from jcxr.workflows.outcome import Outcome

Row = Mapping[str, Any]

_PICTURES = {"ok": 48, "flagged": 200}


@dataclasses.dataclass(frozen=True)
class Form:
    """What a model's results look like."""

    columns: Sequence[str]
    structures: Sequence[str]
    caveat: str
    overlays: bool


class Pictures:
    """Those of the films that the report lists first, whatever order they come in."""

    def __init__(self, structures: Sequence[str]) -> None:
        self._rank = report.ranking(structures)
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


def write_rows(out: Path, form: Form, rows: Sequence[Row]) -> None:
    write_table(out / "results.csv", form.columns, rows)


def publish(out: Path, form: Form, rows: Sequence[Row], pictures: Pictures) -> Outcome:
    write_rows(out, form, rows)
    page = report.prediction_page(
        rows, pictures.by_id(), form.structures, caveat=form.caveat, linked=form.overlays
    )
    write_text(out / "report.html", page)
    return outcome(form, rows, f" Report: {out / 'report.html'}")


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
