"""Writes the table and the report of a batch of predictions."""

import bisect
import dataclasses
import logging
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from jcxr.errors import JcxrError
from jcxr.io import mask_table
from jcxr.io.output_folder import OutputFolder
from jcxr.io.tables import format_table
from jcxr.reporting import report
from jcxr.workflows.predict import follow_up, mask_spool, reviews
from jcxr.workflows.predict.film_outputs import ResultsSchema
from jcxr.workflows.predict.journal import FACTS
from jcxr.workflows.predict.kept_files import reconcile
from jcxr.workflows.predict.results_folder import REPORT
from jcxr.workflows.predict.results_table import write_results_table

logger = logging.getLogger(__name__)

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

    def __init__(self, folder: Path, lesions: Sequence[str]) -> None:
        self._folder = folder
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
        """Keeps a film's overlay, a data URI, for as long as it is among the first.

        Args:
            row: the model's.
        """
        if not picture:
            return
        row = reviews.current_row(self._folder, row)
        facts = row.get(FACTS, {})
        is_redrawn = facts.get("shown_review") == facts.get("drawn_review")
        if not is_redrawn and (
            row.get("reviewed") == reviews.CORRECTED or facts.get("drawn_review")
        ):
            return  # It shows outlines that a person has changed since.
        for name, gallery in self._galleries.items():
            if gallery.holds(row):
                kept = self._kept[name]
                bisect.insort(kept, _RankedPicture(gallery.rank(row), row["id"], picture))
                del kept[gallery.pictures :]

    def by_id(self) -> dict[str, str]:
        """Returns the overlays that are kept, by the ids of their films."""
        return {picture.id: picture.uri for kept in self._kept.values() for picture in kept}


def current_rows(out: OutputFolder, schema: ResultsSchema, rows: Sequence[Row]) -> list[Row]:
    """Returns the model's `rows` as reviews, and files that were kept, leave them."""
    return [reconcile(out, schema, reviews.current_row(out.path, row)) for row in rows]


def write_rows(
    out: OutputFolder, schema: ResultsSchema, rows: Sequence[Row], *, is_final: bool = False
) -> list[Row]:
    """Writes `results.csv` from the model's `rows`, and returns its rows.

    Args:
        is_final: whether the batch is whole. New patients are numbered only then, so that their
            numbers do not depend on shards or interruptions.
    """
    with out.exclusively():
        shown = follow_up.numbered(out, current_rows(out, schema, rows), assign=is_final)
        write_results_table(out, schema.columns, shown)
    return shown


def publish(
    out: OutputFolder, schema: ResultsSchema, rows: Sequence[Row], pictures: ReportPictures
) -> BatchResult:
    """Writes the tables and the report of a finished batch, from the model's `rows`."""
    shown = write_rows(out, schema, rows, is_final=True)
    studies = follow_up.study_rows(shown)
    if not studies:
        out.remove(follow_up.STUDY_TABLE)
    elif not out.offer(follow_up.STUDY_TABLE, _encode_table(follow_up.COLUMNS, studies), sync=True):
        logger.warning("%s was changed, so it stays as it is.", out.path / follow_up.STUDY_TABLE)
    if schema.mask_table:
        out.write_pieces(mask_table.FILE_NAME, mask_spool.table_text(_run_lengths(out, rows)))
    else:
        out.remove(mask_table.FILE_NAME)
    mask_spool.remove_unused_spools(out, rows)
    page = report.prediction_page(
        shown,
        pictures.by_id(),
        schema.structures,
        schema.lesions,
        labels=schema.labels,
        model_labelled=schema.model_labelled,
        caveat=schema.caveat,
        linked=schema.overlays,
        tags=schema.tags,
        studies=studies,
    )
    out.write({REPORT: page})
    return BatchResult(schema, shown, out.path / REPORT)


def _encode_table(columns: Sequence[str], rows: Sequence[Row]) -> bytes:
    return format_table(columns, rows).encode(errors="backslashreplace")


def _run_lengths(out: OutputFolder, rows: Sequence[Row]) -> Iterator[tuple[Row, dict[str, str]]]:
    """Yields each film's row with its masks as run lengths: a person's, or else the model's."""
    for row in rows:
        if "spooled" not in row.get(FACTS, ()):
            continue
        if (texts := mask_spool.read_spooled(out, row)) is None:
            raise JcxrError(f"{out.state} has lost the masks of {row['id']}. Run predict again.")
        revision = reviews.standing(reviews.history(out.path, row["id"]), row)
        yield row, {**texts, **(revision.masks if revision else {})}
