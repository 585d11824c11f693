"""Writes `results.csv`, and keeps whatever a person has typed into it.

A copy of the table as jcxr would have it lies in the folder's hidden state. Whatever differs from
that copy is a person's, and is carried into each new table.
"""

import collections
import dataclasses
import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from jcxr.io.files import digest_of, write_text
from jcxr.io.output_folder import OutputFolder
from jcxr.io.own_folders import RESULTS_TABLE
from jcxr.io.tables import Table, Verbatim, format_table, load_table, round_trip_cell

Row = Mapping[str, Any]
Cells = dict[str, str]

_COPIES = "table-*.csv"
_EDITED = "_edited"  # Ends the column that takes what was typed over one of jcxr's own.


@dataclasses.dataclass
class _Additions:
    """Holds a person's part of the table.

    Attributes:
        columns: theirs, in order.
        cells: by the id of one of jcxr's rows, and then by column.
        rows: whole rows of their own.
    """

    columns: list[str] = dataclasses.field(default_factory=list)
    cells: dict[str, Cells] = dataclasses.field(default_factory=dict)
    rows: list[Cells] = dataclasses.field(default_factory=list)


def write_results_table(out: OutputFolder, columns: Sequence[str], rows: Sequence[Row]) -> None:
    """Writes `rows`, with the columns, cells and rows that a person added to the last table."""
    with out.exclusively():
        earlier = list(out.state.glob(_COPIES))
        added = _find_additions(out.path / RESULTS_TABLE, earlier, columns, rows)
        text = format_table(columns, rows)
        copy = remember(out, text)
        if added != _Additions():
            merged = [
                {**row, **_verbatim(added.cells.get(round_trip_cell(row["id"]), {}))}
                for row in rows
            ]
            text = format_table([*columns, *added.columns], [*merged, *map(_verbatim, added.rows)])
        out.adopt([RESULTS_TABLE], known=True)
        out.write({RESULTS_TABLE: text})
        for path in set(earlier) - {copy}:
            path.unlink()


def remember(out: OutputFolder, text: str) -> Path:
    """Keeps a copy of a table whose cells are all jcxr's own."""
    path = out.state / _COPIES.replace("*", digest_of(text))
    write_text(path, text)
    return path


def own_rows(out: OutputFolder) -> list[Cells]:
    """Reads the rows of the last table as jcxr wrote them."""
    with out.exclusively():
        return [row for path in out.state.glob(_COPIES) for row in load_table(path).rows.values()]


def _find_additions(
    path: Path, copies: Sequence[Path], columns: Sequence[str], new_rows: Sequence[Row]
) -> _Additions:
    """Compares the table at `path` with `copies`, of which a kill or a merge leaves several."""
    if not path.exists() or path.read_bytes() in (b"", *map(Path.read_bytes, copies)):
        return _Additions()
    table, originals = load_table(path), [load_table(copy) for copy in copies]
    was_ours = {column for original in originals for column in original.columns}
    spelling = {column.lower(): column for column in (*was_ours, *columns)}
    rows = [{spelling.get(k.lower(), k): v for k, v in row.items()} for row in _all_rows(table)]
    versions = collections.defaultdict(list)
    for original in originals:
        for row in original.rows.values():
            versions[row["id"]].append(row)

    added = _Additions([column for column in table.columns if column.lower() not in spelling])
    still_there = {round_trip_cell(row["id"]) for row in new_rows}
    for row, name in zip(rows, _match_rows(rows, versions), strict=True):
        typed = _typed_cells(row, versions[name] if name else [])
        if name in still_there:
            added.cells[name] = _beside_ours(typed, {*spelling.values()})
        elif typed:
            added.rows.append(row)
    filled = (k for row in (*added.cells.values(), *added.rows) for k, cell in row.items() if cell)
    added.columns = [k for k in dict.fromkeys([*added.columns, *filled]) if k not in columns]
    return added


def _typed_cells(row: Cells, originals: Sequence[Cells]) -> Cells:
    """Returns the cells of `row` that are filled, and that are in none of jcxr's `originals`."""
    return {
        column: cell
        for column, cell in row.items()
        if cell and not any(_is_same(cell, original.get(column)) for original in originals)
    }


def _all_rows(table: Table) -> Iterable[Cells]:
    """Yields the rows, and any title above the header as one more."""
    yield from table.rows.values()
    for cells in table.titles:
        yield {table.columns[0]: " ".join(filter(None, cells))}


def _match_rows(rows: Sequence[Cells], versions: Mapping[str, Sequence[Cells]]) -> list[str | None]:
    """Finds the id of jcxr's row that each row is, if any. A spreadsheet may have changed ids."""
    matches: list[str | None] = [None] * len(rows)
    unmatched = set(versions)
    for keys in (("id", "file"), ("file",), ("id",)):
        by_key = {tuple(map(versions[name][0].get, keys)): name for name in unmatched}
        for index, row in enumerate(rows):
            name = by_key.get(tuple(map(row.get, keys)))
            if matches[index] is None and name in unmatched:
                matches[index] = name
                unmatched.remove(name)
    return matches


def _beside_ours(typed: Cells, ours: set[str]) -> Cells:
    """Moves the cells that were typed over jcxr's own to columns of their own."""
    cells = {column: cell for column, cell in typed.items() if column not in ours}
    for column in filter(ours.__contains__, typed):
        values = dict.fromkeys(filter(None, (cells.get(column + _EDITED), typed[column])))
        cells[column + _EDITED] = "; ".join(values)
    return cells


def _is_same(cell: str, original: str | None) -> bool:
    """Says whether `cell` is `original`, perhaps as a spreadsheet writes that number."""
    if original is None:
        return False
    if cell.removeprefix("'") == original.removeprefix("'"):
        return True
    try:
        return math.isclose(float(cell.replace(",", ".")), float(original), rel_tol=1e-9)
    except ValueError:
        return False


def _verbatim(cells: Cells) -> dict[str, Verbatim]:
    return {column: Verbatim(cell) for column, cell in cells.items()}
