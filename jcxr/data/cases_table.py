"""`cases.csv`: patients, splits, views, reference ratios and whatever else a user keeps there."""

import collections
import dataclasses
import math
import os
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from jcxr.data import table_columns
from jcxr.data.case import Case
from jcxr.errors import InputError
from jcxr.io.files import picture_id
from jcxr.io.patient_names import is_placeholder
from jcxr.io.tables import load_table, plain_name

NAME = "cases.csv"
NO_VALUE = ("", "na", "n/a", "#n/a", "nan", "none", "null", "-")

_OTHER_FORMS = (".csv.csv", ".csv.txt", ".csv.gz", ".tsv", ".xlsx", ".xls", ".ods")


def find_table(folder: Path) -> Path | None:
    """Returns the `cases.csv` of `folder`, in any letter case.

    Raises:
        InputError: if there is none, but there is a spreadsheet that is plainly meant for one.
    """
    names = {name.lower(): name for name in os.listdir(folder) if name[:5].lower() == "cases"}
    if NAME in names:
        return folder / names[NAME]
    for ending in _OTHER_FORMS:
        if name := names.get(f"cases{ending}"):
            raise InputError(f"{folder / name} is not read. Save it as {NAME}, in UTF-8.")
    return None


class CasesTable:
    """A `cases.csv`, which every command reads through this class.

    Attributes:
        rows: cells by column, under their line numbers.
        ids: the film that each line names, with forward slashes.
        view_of: gives a row's view; see `jcxr.io.views`.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._table = load_table(path, table_columns.ID_COLUMNS)
        self.rows = self._table.rows
        if not self.rows:
            raise InputError(f"{path} has a header and no rows. Fill it in, or remove it.")
        self._id_column = table_columns.id_column(self._table)
        self.ids = {
            line: row[self._id_column].replace("\\", "/").removeprefix("./")
            for line, row in self.rows.items()
        }
        self.view_of = table_columns.view_reader(self._table)

    def cells(self, line: int) -> dict[str, str]:
        """Returns what a line says of its film, by lower-case column, for another table to hold."""
        row = self.rows[line]
        return {k.lower(): "" if row[k] == "-" else row[k] for k in row if k != self._id_column}

    def match(self, films: Collection[str], faults: list[str]) -> dict[str, int]:
        """Finds the line of each film that has one. Adds what is ambiguous to `faults`.

        A row may add the film's extension, and may have more or fewer of the folders above it.

        Args:
            films: ids, which are paths with forward slashes and no extension.
        """
        by_ending = collections.defaultdict(list)
        for film in films:
            for ending in list(_endings(film))[1:]:
                by_ending[ending].append(film)
        exact, loose = collections.defaultdict(list), collections.defaultdict(list)
        for line, name in self.ids.items():
            if (name := name if name in films or name in by_ending else picture_id(name)) in films:
                exact[name].append(line)
                continue
            found = by_ending.get(name) or [each for each in _endings(name) if each in films][:1]
            if len(found) > 1:
                faults.append(
                    f"{self.path}, line {line}: {name} may be {found[0]} or {found[1]}. "
                    "Give its folders too."
                )
            elif found:
                loose[found[0]].append(line)
        lines = {**loose, **exact}
        faults += [
            f"{self.path}, line {some[1]}: {film} is on line {some[0]} too. Keep one of the two."
            for film, some in lines.items()
            if len(some) > 1
        ]
        return {film: some[0] for film, some in lines.items()}

    def mismatch(self, films: Collection[str], lines: Mapping[str, int]) -> list[str]:
        """Returns a fault if some film has no row while some row has no film.

        Either alone is usual. Together, they are the sign of an id that is mistyped, or that a
        spreadsheet took for a number.
        """
        unlisted = [film for film in films if film not in lines]
        stray = self.ids.keys() - lines.values()
        if not unlisted or not stray:
            return []
        return [
            f"{self.path}, line {min(stray)}: there is no film {self.ids[min(stray)]!r}, while the "
            f"film {unlisted[0]} has no row. Correct the id, or give every film a row."
        ]

    def describe(self, cases: Mapping[str, Case], faults: list[str]) -> list[Case]:
        """Completes `cases`, given by id, from their rows. Adds what is wrong to `faults`."""
        patient = table_columns.patient_column(self.path, self._table)
        split = table_columns.split_column(self.path, self._table)
        ctr = next((name for name in self._table.columns if plain_name(name) == "ctr"), None)
        before = len(faults)
        lines = self.match(cases, faults)
        if len(faults) == before:
            faults += self.mismatch(cases, lines)
        if len(faults) == before and (patient or split):
            faults += [f"{self.path} has no row for {k}. Add one." for k in cases if k not in lines]
        described = dict(cases)
        for name, line in sorted(lines.items(), key=lambda item: item[1]):
            row = self.rows[line]
            try:
                described[name] = dataclasses.replace(
                    cases[name],
                    split=_split(row[split]) if split else None,
                    split_column=(split or "").lower(),
                    ctr=_ratio(row[ctr]) if ctr else None,
                    view=self.view_of(row),
                    columns={column.lower(): cell for column, cell in row.items()},
                )
            except InputError as error:
                faults.append(f"{self.path}, line {line}: {error}")
            if patient and not is_placeholder(row[patient]):
                described[name] = described[name].of_patient(row[patient])
        return list(described.values())


def _endings(path: str) -> Iterator[str]:
    """Yields `a/b/c`, `b/c` and `c`."""
    while path:
        yield path
        path = path.partition("/")[2]


def _split(text: str) -> str:
    if text.lower() not in table_columns.SPLIT_WORDS:
        raise InputError(f"the split is {text!r}. Write train, val or test.")
    return table_columns.SPLIT_WORDS[text.lower()]


def _ratio(text: str) -> float | None:
    if text.lower() in NO_VALUE:
        return None
    try:
        # A ratio is below 1, so a comma in it can only be a decimal mark.
        value = float(text.removesuffix("%").replace(",", ".")) / (100 if "%" in text else 1)
    except ValueError:
        value = math.nan
    if not 0 < value < 1:
        raise InputError(f"the ctr is {text!r}. Write a ratio such as 0.48, or leave it empty.")
    return value
