"""Holds each film's masks as run lengths, until a batch's one table of them can be written.

Every job appends to a spool of its own, and a film's row says where in it to look. So memory does
not grow with the masks, and a job that is killed loses none.
"""

import json
import threading
import uuid
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from jcxr.io import mask_table
from jcxr.io.output_folder import OutputFolder
from jcxr.io.tables import format_table
from jcxr.workflows.predict.journal import FACTS

Row = Mapping[str, Any]

_SPOOLS = "masks-*.jsonl"


class MaskSpool:
    """Appends to one job's spool. It may be called from any thread."""

    def __init__(self) -> None:
        self._name = _SPOOLS.replace("*", uuid.uuid4().hex)
        self._lock = threading.Lock()

    def add(self, out: OutputFolder, texts: Mapping[str, str]) -> tuple[str, int]:
        """Stores one film's run-length `texts` by structure, and returns their file and offset."""
        with self._lock, (out.state / self._name).open("ab") as file:
            offset = file.tell()
            file.write(json.dumps(texts).encode() + b"\n")
        return self._name, offset


def read_spooled(out: OutputFolder, row: Row) -> dict[str, str] | None:
    """Returns the model's run-length texts for a row, or None if it has none or they are lost."""
    try:
        name, offset = row[FACTS]["spooled"]
        with (out.state / name).open("rb") as file:
            file.seek(offset)
            return json.loads(file.readline())
    except (KeyError, OSError, ValueError):
        return None


def table_text(films: Iterator[tuple[Row, Mapping[str, str]]]) -> Iterator[bytes]:
    """Yields `masks.csv` piece by piece, from each film's row and run-length texts."""
    header = format_table(mask_table.COLUMNS, [])
    yield header.encode()
    for row, texts in films:
        height, width = row[FACTS]["shape"]
        film = {"id": row["id"], "height": height, "width": width}
        rows = [film | {"structure": name, "rle": text} for name, text in texts.items()]
        text = format_table(mask_table.COLUMNS, rows).removeprefix(header)
        yield text.encode(errors="backslashreplace")


def remove_unused_spools(out: OutputFolder, rows: Sequence[Row]) -> None:
    """Deletes the spools that no row of a finished batch refers to."""
    used = {row[FACTS]["spooled"][0] for row in rows if "spooled" in row.get(FACTS, ())}
    for path in out.state.glob(_SPOOLS):
        if path.name not in used:
            path.unlink(missing_ok=True)
