"""Reads CSV files as people and spreadsheets save them, and writes them safe for a spreadsheet."""

import csv
import io
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from jcxr.errors import InputError
from jcxr.io.files import write_text

# Text that a spreadsheet would run as a formula. A plain negative number is safe.
_FORMULA = re.compile(r"(?!-[0-9]+(\.[0-9]+)?\Z)[=+\-@\t\r]")
_SEPARATORS = ",;\t|"
_MAX_TITLE_ROWS = 100


class Table(NamedTuple):
    """Holds the text of a CSV file, by row and column.

    Attributes:
        columns: their names. One that has cells and no name is called `column N`, from 1.
        rows: maps each line number to that row's cells by column. Empty rows are left out.
        titles: the cells of any rows above the header.
    """

    columns: list[str]
    rows: dict[int, dict[str, str]]
    titles: list[list[str]]


class Verbatim(str):
    """Marks a cell that a person typed into this same table, to be written back unescaped."""


class _HeaderMatch(NamedTuple):
    """Holds a table's header as one separator splits it, and what lies above and below it."""

    names: list[str]
    titles: list[list[str]]
    lines_below: Iterator[tuple[int, list[str]]]  # Each one's number and cells.


def normalise_name(column: str) -> str:
    """Reduces a column's name to lower-case letters and digits: `Patient ID` to `patientid`."""
    return re.sub(r"[\W_]", "", column.casefold())


def load_table(path: Path, id_columns: Sequence[str] = ("id",)) -> Table:
    """Reads a UTF-8 table that is separated by commas, semicolons, tabs or bars.

    Args:
        id_columns: names in the form that `normalise_name` gives. The header is the first row that
            has one of them.

    Raises:
        InputError: if it cannot be read, has no such header, names a column twice or has a row
            that is longer than the header.
    """
    try:
        text = path.read_bytes().decode("utf-8-sig")
        candidates = [_find_header(text, separator, id_columns) for separator in _SEPARATORS]
        matches = [match for match in candidates if match is not None]
        if matches:
            # A title such as "Images" may pass for a header of one column.
            widest = max(matches, key=lambda match: len(match.names))
            return _read_body(path, widest)
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"{path} cannot be read ({error}). Save it as CSV in UTF-8.") from None
    except OSError as error:
        raise InputError(f"{path} cannot be opened: {error.strerror}.") from None
    raise InputError(f"{path} has no column named id. Add a header such as id,patient,split.")


def read_table(path: Path) -> dict[int, dict[str, str]]:
    """Reads a table with an `id` column, and maps line numbers to cells by lower-case column."""
    rows = {}
    for line, row in load_table(path).rows.items():
        rows[line] = {column.lower(): cell for column, cell in row.items()}
    return rows


def _find_header(text: str, separator: str, id_columns: Sequence[str]) -> _HeaderMatch | None:
    """Finds the first row that has one of `id_columns` when it is split at `separator`."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    lines = ((reader.line_num, [cell.strip() for cell in row]) for row in reader)
    titles: list[list[str]] = []
    for _, cells in lines:
        if any(normalise_name(cell) in id_columns for cell in cells):
            return _HeaderMatch(cells, titles, lines)
        if any(cells):
            titles.append(cells)
        if len(titles) > _MAX_TITLE_ROWS:
            break
    return None


def _read_body(path: Path, match: _HeaderMatch) -> Table:
    """Reads the rows below a header, and leaves out empty ones and repeats of the header."""
    header = match.names
    lowered = [name.lower() for name in header]
    if repeated := [name for name in lowered if name and lowered.count(name) > 1]:
        raise InputError(f"{path} has two columns named {repeated[0]}. Rename one.")
    body = {}
    for line, cells in match.lines_below:
        if any(cells[len(header) :]):
            raise InputError(
                f"{path}, line {line}, has more cells than the header. "
                "Put quotes around any value that holds the separator."
            )
        if any(cells) and [cell.lower() for cell in cells] != lowered:
            body[line] = cells + [""] * (len(header) - len(cells))
    columns = {}
    for index, name in enumerate(header):
        if name or any(cells[index] for cells in body.values()):
            columns[index] = name or f"column {index + 1}"
    rows = {}
    for line, cells in body.items():
        rows[line] = {name: cells[index] for index, name in columns.items()}
    return Table(list(columns.values()), rows, match.titles)


def as_cell(value: object) -> str:
    """Formats a value as a cell, with floats rounded to six places and None and NaN empty.

    Text that a spreadsheet would run as a formula gets a leading quote, unless it is `Verbatim`.
    """
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, float):
        return str(round(float(value), 6))
    is_formula = isinstance(value, str) and _FORMULA.match(value)
    return f"'{value}" if is_formula and not isinstance(value, Verbatim) else str(value)


def unescaped(cell: str) -> str:
    """Removes the quote that `as_cell` puts before a formula."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell[1:]) else cell


def round_trip_cell(value: object) -> str:
    """Returns the text that `value` becomes once it is written to a table and read back."""
    return as_cell(value).encode(errors="backslashreplace").decode().strip()


def format_table(columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> str:
    """Formats `rows` as CSV text, with a header."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(as_cell, columns))
    for row in rows:
        writer.writerow(as_cell(row.get(column)) for column in columns)
    return text.getvalue()


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    """Writes `rows` atomically as a CSV file, with a header."""
    write_text(path, format_table(columns, rows))
