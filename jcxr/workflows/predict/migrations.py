"""Opens a results folder of version 1, which has no record of what its files held.

A file is taken for jcxr's own only on evidence that no other program has saved it. A folder that
has lost its hidden files is opened in the same way.
"""

import contextlib
import datetime
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jcxr.errors import InputError
from jcxr.imaging.kinds import lesions_of_version_4
from jcxr.io.output_folder import OutputFolder
from jcxr.io.own_folders import RESULTS_TABLE
from jcxr.io.tables import format_table, load_table, round_trip_cell
from jcxr.workflows.predict import journal, kept_files, results_table
from jcxr.workflows.predict.film_outputs import ResultsSchema

Row = Mapping[str, Any]

_SECONDS_TO_WRITE = 30  # The most that one film's files take.
_UNFILTERED, _FILTERED_UP = b"\0", b"\2"


def upgrade(out: OutputFolder, schema: ResultsSchema) -> None:
    """Enters in the ledger of `out` the files that are as jcxr left them."""
    entries = {round_trip_cell(entry.row["id"]): entry for entry in journal.entries(out.path)}
    path = out.path / RESULTS_TABLE
    table = load_table(path).rows.values() if path.exists() else ()
    unrecorded = [
        {column: row[column] for column in schema.columns if column in row}
        for row in table
        if row.get("id") not in entries and _is_ours(row, has_journal=bool(entries))
    ]
    if rows := [*(entry.row for entry in entries.values()), *unrecorded]:
        columns = dict.fromkeys([*schema.columns, *(column for row in rows for column in row)])
        columns.pop(journal.FACTS, None)
        results_table.remember(out, format_table(list(columns), rows))
    out.adopt(["report.html", *([RESULTS_TABLE] if unrecorded else [])], known=False)

    last_written = max((path.stat().st_mtime for path in journal.paths(out.path)), default=0)
    for row in rows:
        entry = entries.get(round_trip_cell(row["id"]))
        files = entry.outputs if entry else schema.files(row["id"])
        files = [name for name in files if (out.path / name).is_file()]
        out.adopt(_untouched(out.path, row, files, last_written), known=True)


def upgrade_schema(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the schema in a shard's record with its lesions, which version 1 does not list."""
    return {"lesions": lesions_of_version_4(stored["structures"]), **stored}


def _is_ours(row: Mapping[str, str], *, has_journal: bool) -> bool:
    """Says whether jcxr wrote a row that is in no journal, as a failed or pending one may be."""
    is_pending = not any(row.get(column) for column in ("status", "ctr", "message"))
    statuses = ("failed",) if has_journal else ("ok", "flagged", "failed")
    return bool(row.get("id") and row.get("file")) and (is_pending or row.get("status") in statuses)


def _untouched(folder: Path, row: Row, files: Sequence[str], last_written: float) -> list[str]:
    """Picks those of one film's `files` that no other program has saved."""
    times = {name: (folder / name).stat().st_mtime for name in files}
    pngs = [name for name in files if name.endswith(".png") and _has_our_encoding(folder / name)]
    # Another of jcxr's masks may have been copied over one.
    late = [name for name in pngs if times[name] > last_written]
    if late and not _masks_agree(folder, row):
        pngs = [name for name in pngs if name not in late]
    began = min((times[name] for name in pngs), default=0)
    latest = min(began + _SECONDS_TO_WRITE, last_written)
    others = [
        name for name in files if not name.endswith(".png") and began <= times[name] <= latest
    ]
    resaved = [n for n in others if n.endswith(".dcm") and not _is_dated(folder / n, times[n])]
    return pngs + [name for name in others if name not in resaved]


def _has_our_encoding(path: Path) -> bool:
    """Says whether a PNG is plain grey, with the fastest compression and jcxr's own filter."""
    with path.open("rb") as file:
        start = file.read(1024)
    is_plain_grey = start[25:29] == bytes(4) and start[37:41] == b"IDAT"
    with contextlib.suppress(zlib.error, IndexError):
        is_fastest = start[42] >> 6 == 0
        row_filter = zlib.decompressobj().decompress(start[41:], 1)
        return is_plain_grey and is_fastest and row_filter in (_UNFILTERED, _FILTERED_UP)
    return False


def _masks_agree(folder: Path, row: Row) -> bool:
    if not row.get("ctr"):
        return True
    try:
        structures = "heart", "lungs", "left_lung", "right_lung"
        return kept_files.widths_agree(row, kept_files.read_masks(folder, row["id"], structures))
    except (InputError, KeyError, ValueError):
        return False


def _is_dated(path: Path, modified: float) -> bool:
    """Says whether a DICOM object was last saved when it says that it was made."""
    from jcxr.io.dicom.reader import open_dicom

    with contextlib.suppress(InputError), open_dicom(str(path), pixels=False) as header:
        text = f"{header.ContentDate}{str(header.ContentTime)[:6]}"
        made = datetime.datetime.strptime(text, "%Y%m%d%H%M%S").timestamp()
        return 0 <= modified - made <= _SECONDS_TO_WRITE
    return False
