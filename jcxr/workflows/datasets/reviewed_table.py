"""Keeps a data set's `cases.csv` as reviewed films join it. What it held already stays."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from jcxr.data.case import Case
from jcxr.data.cases_table import FILE_NAME, CasesTable, find_table
from jcxr.data.table_columns import SPLIT_WORDS
from jcxr.io.tables import Verbatim, write_table

REVIEW_COLUMNS = ("reviewed", "corrected", "accepted", "accepted_from", "reviewed_at")


class ReviewedTable:
    """Holds the rows of a data set's table, which need not exist yet.

    Args:
        cases: all that the data set has.
    """

    def __init__(self, folder: Path, cases: Sequence[Case]) -> None:
        found = (find_table(path) for path in (folder, folder / "images") if path.is_dir())
        self._path = next(filter(None, found), folder / FILE_NAME)
        self._id, self._patient, self._split = "id", "patient", "split"
        self._rows: list[dict[str, str]] = []
        self._row_of: dict[str, dict[str, str]] = {}
        if self._path.exists():
            table = CasesTable(self._path)
            self._id = table.id_column
            self._patient = table.patient_column or self._patient
            self._split = table.split_column or self._split
            rows: dict[int, dict[str, str]] = {
                line: {column: Verbatim(cell) for column, cell in row.items()}
                for line, row in table.rows.items()
            }
            self._rows = list(rows.values())
            lines = table.match([case.id for case in cases], [])
            self._row_of = {name: rows[line] for name, line in lines.items()}
        self._spelling = {column.lower(): column for row in self._rows[:1] for column in row}
        self._by_id = {row[self._id]: row for row in self._rows}
        for case in cases:
            self._row(case.id)

    def add(self, name: str, listed: Sequence[tuple[CasesTable, int]], patient: str) -> None:
        """Adds a film, with what the `listed` lines of its archive's tables say of it.

        Args:
            patient: a name for its patient, if those give none.
        """
        row = self._row(name)
        row[self._patient] = patient
        for table, line in listed:
            ours = {table.patient_column: self._patient, table.split_column: self._split}
            for column, cell in table.rows[line].items():
                if cell and column != table.id_column and column.lower() not in REVIEW_COLUMNS:
                    row[ours.get(column) or self._column(column.lower())] = cell

    def case_of(self, name: str, image: str, *, is_labelled: bool) -> Case:
        """Returns a film that was added, with any patient and split that its row has."""
        row = self._row(name)
        # Labelled films are then split among themselves.
        masks = {"any": ""} if is_labelled else {}
        case = Case(name, "data", image, masks, name, self.split_of(name))
        return case.of_patient(row[self._patient]) if row.get(self._patient) else case

    def record_review(self, name: str, review: Mapping[str, str]) -> bool:
        """Enters the cells of a film's review, and says whether it is as new as any that it had."""
        row = self._row(name)
        if review.get("reviewed_at", "") < row.get("reviewed_at", ""):
            return False
        if review:
            if row.pop("widths_moved", ""):
                row[self._column("ctr")] = ""
            row |= dict.fromkeys(REVIEW_COLUMNS, "") | {
                self._column(k): v for k, v in review.items()
            }
            if "ctr" in review:
                row["widths_moved"] = "yes"
        return True

    def split_of(self, name: str) -> str | None:
        """Returns a film's split, if it has one yet."""
        return SPLIT_WORDS.get(self._row(name).get(self._split, "").lower())

    def set_splits(self, cases: Sequence[Case]) -> None:
        """Enters the split of each of `cases` that has none."""
        for case in cases:
            if not self.split_of(case.id):
                self._row(case.id)[self._split] = str(case.split)

    def write(self) -> None:
        """Writes the table, whole or not at all."""
        columns = dict.fromkeys([self._id, *(column for row in self._rows for column in row)])
        write_table(self._path, list(columns), self._rows)

    def _column(self, name: str) -> str:
        return self._spelling.get(name, name)

    def _row(self, name: str) -> dict[str, str]:
        """Returns a film's row. An import that was cut short may have left one without its film."""
        if name not in self._row_of:
            if name not in self._by_id:
                self._rows.append(self._by_id.setdefault(name, {self._id: name}))
            self._row_of[name] = self._by_id[name]
        return self._row_of[name]
