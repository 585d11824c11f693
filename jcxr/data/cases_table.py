"""Reads `cases.csv`: patients, splits, views, reference ratios and a user's other columns."""

import collections
import contextlib
import dataclasses
import functools
import math
import os
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from jcxr.data import table_columns
from jcxr.data.case import Case
from jcxr.errors import InputError
from jcxr.io.files import picture_id
from jcxr.io.patient_names import is_placeholder
from jcxr.io.tables import load_table

FILE_NAME = "cases.csv"
MISSING_VALUES = ("", "na", "n/a", "#n/a", "nan", "none", "null", "-")

_UNREAD_EXTENSIONS = (".csv.csv", ".csv.txt", ".csv.gz", ".tsv", ".xlsx", ".xls", ".ods")


def find_table(folder: Path) -> Path | None:
    """Returns the `cases.csv` of `folder`, in any letter case, or None.

    Raises:
        InputError: if there is none, but there is a spreadsheet that is plainly meant for one.
    """
    names = {name.lower(): name for name in os.listdir(folder) if name[:5].lower() == "cases"}
    if FILE_NAME in names:
        return folder / names[FILE_NAME]
    for extension in _UNREAD_EXTENSIONS:
        if name := names.get(f"cases{extension}"):
            raise InputError(f"{folder / name} is not read. Save it as {FILE_NAME}, in UTF-8.")
    return None


class CasesTable:
    """Reads a `cases.csv` and matches its rows to films, in the same way for every command.

    Attributes:
        rows: each row's cells by column, under its line number.
        ids: the film that each line names, with forward slashes.
        view_of: gives a row's view; see `jcxr.io.views`.

    Raises:
        InputError: if the file cannot be read, or has no id column or no rows.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._table = load_table(path, table_columns.ID_COLUMNS)
        self.rows = self._table.rows
        if not self.rows:
            raise InputError(f"{path} has a header and no rows. Fill it in, or remove it.")
        self.id_column = table_columns.id_column(self._table)
        self.ids = {
            line: row[self.id_column].replace("\\", "/").removeprefix("./")
            for line, row in self.rows.items()
        }
        self.view_of = table_columns.view_reader(self._table)

    def cells(self, line: int) -> dict[str, str]:
        """Returns a line's cells but its id, by lower-case column, for another table to hold."""
        return {
            column.lower(): "" if cell == "-" else cell
            for column, cell in self.rows[line].items()
            if column != self.id_column
        }

    def patient_of(self, line: int) -> str:
        """Returns the patient that a line names, or "" if no column plainly names patients."""
        return self.rows[line][self.patient_column] if self.patient_column else ""

    @functools.cached_property
    def split_column(self) -> str | None:
        """Returns the column that plainly gives splits, if any does."""
        with contextlib.suppress(InputError):
            return table_columns.split_column(self.path, self._table)
        return None

    @functools.cached_property
    def patient_column(self) -> str | None:
        """Returns the column that plainly names patients, if any does."""
        with contextlib.suppress(InputError):  # Only a split needs to know for certain.
            return table_columns.patient_column(self.path, self._table)
        return None

    def match(self, films: Collection[str], faults: list[str]) -> dict[str, int]:
        """Returns the line number of each film that has a row.

        A row may add the film's extension, and may have more or fewer of the folders above it.
        A row that gives the folders exactly is preferred.

        Args:
            films: ids, which are paths with forward slashes and no extension.
            faults: receives a message for each row that fits two films, and each film on two rows.
        """
        films_by_tail = collections.defaultdict(list)
        for film in films:
            for tail in _tails(film):
                films_by_tail[tail].append(film)

        exact = collections.defaultdict(list)
        partial = collections.defaultdict(list)
        for line, name in self.ids.items():
            if name not in films and name not in films_by_tail:
                name = picture_id(name)
            if name in films:
                exact[name].append(line)
                continue
            # The row has fewer folders than the film's id, or else it has more.
            candidates = films_by_tail.get(name)
            if not candidates:
                candidates = [tail for tail in _tails(name) if tail in films][:1]
            if len(candidates) > 1:
                faults.append(
                    f"{self.path}, line {line}: {name} may be {candidates[0]} or {candidates[1]}. "
                    "Give its folders too."
                )
            elif candidates:
                partial[candidates[0]].append(line)

        lines_by_film = {**partial, **exact}
        faults += [
            f"{self.path}, line {lines[1]}: {film} is on line {lines[0]} too. Keep one of the two."
            for film, lines in lines_by_film.items()
            if len(lines) > 1
        ]
        return {film: lines[0] for film, lines in lines_by_film.items()}

    def mismatch(self, films: Collection[str], lines: Mapping[str, int]) -> list[str]:
        """Returns a fault if some film has no row while some row has no film.

        Either alone is usual. Together, they are the sign of an id that is mistyped, or that a
        spreadsheet took for a number.

        Args:
            films: the ids of the films.
            lines: the result of `match`.
        """
        unlisted_films = [film for film in films if film not in lines]
        unmatched_lines = self.ids.keys() - lines.values()
        if not unlisted_films or not unmatched_lines:
            return []
        line = min(unmatched_lines)
        return [
            f"{self.path}, line {line}: there is no film {self.ids[line]!r}, while the "
            f"film {unlisted_films[0]} has no row. Correct the id, or give every film a row."
        ]

    def complete_cases(self, cases: Mapping[str, Case], faults: list[str]) -> list[Case]:
        """Returns `cases` with the patient, split, ratio, view and columns that their rows give.

        Args:
            cases: by id.
            faults: receives a message for each faulty row, and each row that is missing.

        Raises:
            InputError: if it is unclear whether a column gives the patients or the splits.
        """
        patient_column = table_columns.patient_column(self.path, self._table)
        split_column = table_columns.split_column(self.path, self._table)
        ctr_column = table_columns.column_named(self._table, "ctr")
        needs_every_row = bool(patient_column or split_column)
        lines = self._match_and_check(cases, needs_every_row, faults)

        completed = dict(cases)
        for film_id, line in sorted(lines.items(), key=lambda item: item[1]):
            row = self.rows[line]
            case = cases[film_id]
            try:
                case = dataclasses.replace(
                    case,
                    split=_parse_split(row[split_column]) if split_column else None,
                    split_column=(split_column or "").lower(),
                    ctr=_parse_ctr(row[ctr_column]) if ctr_column else None,
                    view=self.view_of(row),
                    columns={column.lower(): cell for column, cell in row.items()},
                )
            except InputError as error:
                faults.append(f"{self.path}, line {line}: {error}")
            if patient_column and not is_placeholder(row[patient_column]):
                case = case.of_patient(row[patient_column])
            completed[film_id] = case
        return list(completed.values())

    def _match_and_check(
        self, films: Collection[str], needs_every_row: bool, faults: list[str]
    ) -> dict[str, int]:
        """Matches films to lines, and adds the faults of the first check that fails to `faults`."""
        found: list[str] = []
        lines = self.match(films, found)
        if not found:
            found = self.mismatch(films, lines)
        if not found and needs_every_row:
            unlisted = [film for film in films if film not in lines]
            found = [f"{self.path} has no row for {film}. Add one." for film in unlisted]
        faults += found
        return lines


def _tails(path: str) -> Iterator[str]:
    """Yields a path without ever more of its leading folders: `a/b/c` gives `b/c` and `c`."""
    while path := path.partition("/")[2]:
        yield path


def _parse_split(text: str) -> str:
    if text.lower() not in table_columns.SPLIT_WORDS:
        raise InputError(f"the split is {text!r}. Write train, val or test.")
    return table_columns.SPLIT_WORDS[text.lower()]


def _parse_ctr(text: str) -> float | None:
    """Parses a ratio such as `0.48`, `0,48` or `48%`. A missing value gives None."""
    if text.lower() in MISSING_VALUES:
        return None
    try:
        # A ratio is below 1, so a comma in it can only be a decimal mark.
        value = float(text.removesuffix("%").replace(",", "."))
    except ValueError:
        value = math.nan
    if "%" in text:
        value /= 100
    if not 0 < value < 1:
        raise InputError(f"the ctr is {text!r}. Write a ratio such as 0.48, or leave it empty.")
    return value
