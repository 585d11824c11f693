"""CSV files: read as people and spreadsheets save them, and written safe for a spreadsheet."""

import csv
import io
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from jcxr.errors import InputError
from jcxr.io.files import write_text

_FORMULA = re.compile(r"(?!-[0-9]+(\.[0-9]+)?\Z)[=+\-@\t\r]")  # A negative number is none.
_SEPARATORS = ",;\t|"
_MOST_TITLE_ROWS = 100


class Table(NamedTuple):
    """A table as it was typed.

    Attributes:
        columns: their names. One that has cells and no name is called `column N`, from 1.
        rows: cells by column, under their line numbers. Empty rows are left out.
        titles: the cells of any rows above the header.
    """

    columns: list[str]
    rows: dict[int, dict[str, str]]
    titles: list[list[str]]


class Verbatim(str):
    """A cell that a person typed into this very table, and that is written back as it is."""


def plain_name(column: str) -> str:
    """Reduces a column's name to lower-case letters and digits: `Patient ID` to `patientid`."""
    return re.sub(r"[\W_]", "", column.casefold())


def load_table(path: Path, id_columns: Sequence[str] = ("id",)) -> Table:
    """Reads a UTF-8 table, whose header is the first row with one of `id_columns`, by plain name.

    Raises:
        InputError: if it is no such table.
    """
    try:
        text = path.read_bytes().decode("utf-8-sig")
        headers = [_find_header(text, separator, id_columns) for separator in _SEPARATORS]
        if found := [header for header in headers if header]:
            # A title such as "Images" may pass for a header of one column.
            return _read_body(path, *max(found, key=lambda header: len(header[0])))
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"{path} cannot be read ({error}). Save it as CSV in UTF-8.") from None
    except OSError as error:
        raise InputError(f"{path} cannot be opened: {error.strerror}.") from None
    raise InputError(f"{path} has no column named id. Add a header such as id,patient,split.")


def read_table(path: Path) -> dict[int, dict[str, str]]:
    """Reads the rows of a table with an `id` column by line number, under lower-case names."""
    rows = load_table(path).rows
    return {line: {k.lower(): cell for k, cell in row.items()} for line, row in rows.items()}


_Lines = Iterator[tuple[int, list[str]]]


def _find_header(
    text: str, separator: str, id_columns: Sequence[str]
) -> tuple[list[str], list[list[str]], _Lines] | None:
    """Returns the header, the rows above it and the lines below it, if `separator` shows one."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    lines = ((reader.line_num, [cell.strip() for cell in row]) for row in reader)
    titles: list[list[str]] = []
    for _, cells in lines:
        if any(plain_name(cell) in id_columns for cell in cells):
            return cells, titles, lines
        titles += [cells] if any(cells) else []
        if len(titles) > _MOST_TITLE_ROWS:
            break
    return None


def _read_body(path: Path, header: list[str], titles: list[list[str]], lines: _Lines) -> Table:
    lowered = [name.lower() for name in header]
    if twice := [name for name in lowered if name and lowered.count(name) > 1]:
        raise InputError(f"{path} has two columns named {twice[0]}. Rename one.")
    body = {}
    for line, cells in lines:
        if any(cells[len(header) :]):
            raise InputError(
                f"{path}, line {line}, has more cells than the header. "
                "Put quotes around any value that holds the separator."
            )
        if any(cells) and [cell.lower() for cell in cells] != lowered:
            body[line] = cells + [""] * (len(header) - len(cells))
    columns = {
        index: name or f"column {index + 1}"
        for index, name in enumerate(header)
        if name or any(cells[index] for cells in body.values())
    }
    rows = {
        line: {name: cells[index] for index, name in columns.items()}
        for line, cells in body.items()
    }
    return Table(list(columns.values()), rows, titles)


def as_cell(value: object) -> str:
    """Formats a value. Missing numbers are empty, and a would-be formula gets a leading quote."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, float):
        return str(round(float(value), 6))
    is_formula = isinstance(value, str) and _FORMULA.match(value)
    return f"'{value}" if is_formula and not isinstance(value, Verbatim) else str(value)


def as_read(value: object) -> str:
    """Returns the cell that `load_table` gives for a `value` that `format_table` was given."""
    return as_cell(value).encode(errors="backslashreplace").decode().strip()


def format_table(columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> str:
    """Formats `rows` as CSV text, with a header."""
    lines = [_format_line(columns)]
    lines += (_format_line(row.get(column) for column in columns) for row in rows)
    return "".join(lines)


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    """Writes `format_table(columns, rows)` to `path`."""
    write_text(path, format_table(columns, rows))


def _format_line(values: Iterable[object]) -> str:
    line = io.StringIO()
    # Python 3.11 quotes a carriage return only if it is part of the line's ending.
    csv.writer(line, lineterminator="\r\n").writerow(map(as_cell, values))
    return line.getvalue().removesuffix("\r\n") + "\n"
