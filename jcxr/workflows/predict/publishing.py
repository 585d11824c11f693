"""Writes the table and the report of a batch of predictions."""

import bisect
import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from jcxr.io.output_folder import OutputFolder
from jcxr.reporting import report
from jcxr.workflows.predict.film_outputs import ResultsSchema
from jcxr.workflows.predict.kept_files import reconcile
from jcxr.workflows.predict.results_folder import REPORT
from jcxr.workflows.predict.results_table import write_results_table

Row = Mapping[str, Any]


@dataclasses.dataclass(frozen=True)
class BatchResult:
    """Holds the results of a whole batch of films.

    Attributes:
        rows: of `results.csv`.
        report: the path of `report.html`.
    """

    schema: ResultsSchema
    rows: Sequence[Row]
    report: Path


class _RankedPicture(NamedTuple):
    rank: tuple[Any, ...]
    id: str
    uri: str


class ReportPictures:
    """Keeps the overlays of the films that the report lists first, whatever order they come in."""

    def __init__(self, lesions: Sequence[str]) -> None:
        self._galleries = report.galleries(lesions)
        self._kept: dict[str, list[_RankedPicture]] = {name: [] for name in self._galleries}

    def wants(self, row: Row) -> bool:
        """Says whether a film's overlay is worth drawing. It may be asked on any thread."""
        for name, gallery in self._galleries.items():
            kept = self._kept[name]
            has_room = len(kept) < gallery.pictures or gallery.rank(row) < kept[-1].rank
            if gallery.holds(row) and has_room:
                return True
        return False

    def offer(self, row: Row, picture: str | None) -> None:
        """Keeps a film's overlay, a data URI, for as long as it is among the first."""
        for name, gallery in self._galleries.items():
            if picture and gallery.holds(row):
                kept = self._kept[name]
                bisect.insort(kept, _RankedPicture(gallery.rank(row), row["id"], picture))
                del kept[gallery.pictures :]

    def by_id(self) -> dict[str, str]:
        """Returns the overlays that are kept, by the ids of their films."""
        return {picture.id: picture.uri for kept in self._kept.values() for picture in kept}


def write_rows(out: OutputFolder, schema: ResultsSchema, rows: Sequence[Row]) -> list[Row]:
    """Writes `results.csv`, and returns its rows as the files that were kept allow them."""
    reconciled = [reconcile(out, schema, row) for row in rows]
    write_results_table(out, schema.columns, reconciled)
    return reconciled


def publish(
    out: OutputFolder, schema: ResultsSchema, rows: Sequence[Row], pictures: ReportPictures
) -> BatchResult:
    """Writes the table and the report of a finished batch."""
    rows = write_rows(out, schema, rows)
    page = report.prediction_page(
        rows,
        pictures.by_id(),
        schema.structures,
        schema.lesions,
        labels=schema.labels,
        model_labelled=schema.model_labelled,
        caveat=schema.caveat,
        linked=schema.overlays,
    )
    out.write({REPORT: page})
    return BatchResult(schema, rows, out.path / REPORT)
