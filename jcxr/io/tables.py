"""CSV files: read as people and spreadsheets save them, and written safe for a spreadsheet."""

import csv
import io
import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from jcxr.errors import InputError
from jcxr.io.files import write_text

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def read_table(path: Path) -> dict[int, dict[str, str]]:
    """Rows by line number, under lower-case column names. The header is the first row with `id`."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        for delimiter in ",;\t|":
            reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
            rows = ((reader.line_num, [cell.strip() for cell in row]) for row in reader)
            for _, cells in rows:
                if "id" in (header := [cell.lower() for cell in cells]):
                    return _body(path, header, rows)
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"{path} cannot be read ({error}). Save it as CSV in UTF-8.") from None
    raise InputError(f"{path} has no column named id. Add a header such as id,patient,split.")


def _body(
    path: Path, header: list[str], rows: Iterable[tuple[int, list[str]]]
) -> dict[int, dict[str, str]]:
    if twice := [name for name in header if name and header.count(name) > 1]:
        raise InputError(f"{path} has two columns named {twice[0]}. Rename one.")
    table = {}
    for line, cells in rows:
        if any(cells[len(header) :]):
            raise InputError(
                f"{path}, line {line}, has more cells than the header. "
                "Put quotes around any value that holds the separator."
            )
        if any(cells) and [cell.lower() for cell in cells] != header:
            cells += [""] * (len(header) - len(cells))
            table[line] = {name: cell for name, cell in zip(header, cells, strict=False) if name}
    return table


def as_cell(value: object) -> str:
    """Missing numbers are empty, and text that a spreadsheet would run gets a leading quote."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, float):
        return str(round(float(value), 6))
    return (
        f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else str(value)
    )


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(as_cell, columns))
    writer.writerows([as_cell(row.get(column)) for column in columns] for row in rows)
    write_text(path, text.getvalue())
