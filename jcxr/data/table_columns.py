"""Finds which columns of `cases.csv` give the film, the patient, the split and the view.

They go by many names, as in the tables of NIH's ChestX-ray14, MIMIC-CXR and CheXpert. Names are
compared as `jcxr.io.tables.plain_name` spells them.
"""

import difflib
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path

from jcxr.errors import InputError
from jcxr.io import views
from jcxr.io.tables import Table, normalise_name

# The likeliest comes first.
ID_COLUMNS = (
    "id",
    "imageindex",
    "dicomid",
    "imageid",
    "filmid",
    "filename",
    "imagename",
    "imagefile",
    "image",
    "film",
    "file",
    "imagepath",
    "filepath",
    "path",
)
# The split that each word in a cell stands for.
SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validate", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}

_PERSON_WORD = "patienten|patients?|paciente|paziente|subject|subj|participant|person"
_PERSON = f"{_PERSON_WORD}|pat|pt"  # Alone, these two abbreviations name no patient column.
_NUMBER = "id|uid|guid|identifier|no|nr|num|number|nummer|code|key|hash|index|idx|ref|pseudonym"
_PREFIX = "(anon\\w*|pseudo\\w*|deid\\w*|hashed|unique|study|hospital|local|research|dicom)?"
# The surest pattern comes first: two patients may share a name, and not a number.
_PATIENT_COLUMNS = (
    "patient",
    f"{_PREFIX}(({_PERSON})({_NUMBER}|mrn)+|({_NUMBER})(de|of)?({_PERSON})){_PREFIX}",
    f"{_PREFIX}(mrn|pid|empi|(medicalrecord|nhs|hospital)(no|num|number)|pseudonym)(id)?",
    f"{_PREFIX}({_PERSON_WORD})",
    f"({_PERSON})(full)?name",
)
_MAY_NAME_PATIENTS = re.compile(".*(patient|subject|participant|mrn).*(id|number|name)|.*mrn")

# Columns that state the view, that describe the film, and that describe the study that was ordered.
_STATED_VIEWS = re.compile(
    "(image|film|xray|cxr)?(view|projection|projektion)(position|type|name|code|label|dicom)*"
    "|appa|paap|viewcodesequencecodemeaning"
)
_DESCRIBED_VIEWS = ("frontallateral", "seriesdescription")
_ORDERED_VIEWS = (
    "protocolname",
    "studydescription",
    "performedprocedurestepdescription",
    "procedurecodesequencecodemeaning",
    "patientorientationcodesequencecodemeaning",
)


def column_named(table: Table, name: str) -> str | None:
    """Returns the first column whose plain name is `name`, or None."""
    return next((column for column in table.columns if normalise_name(column) == name), None)


def id_column(table: Table) -> str:
    """Returns the column that names the films. `load_table` has made sure that there is one."""
    by_plain_name = {normalise_name(column): column for column in reversed(table.columns)}
    return next(by_plain_name[name] for name in ID_COLUMNS if name in by_plain_name)


def patient_column(path: Path, table: Table) -> str | None:
    """Returns the column that names patients, if any.

    Raises:
        InputError: if no column plainly names them, but one may. Unnoticed, it would leak patients
            into the test split.
    """
    for pattern in _PATIENT_COLUMNS:
        for column in table.columns:
            if re.fullmatch(pattern, normalise_name(column)):
                return column
    for column in table.columns:
        name = normalise_name(column)
        if _MAY_NAME_PATIENTS.fullmatch(name) or _resembles(name, "patient", "patientid"):
            raise _unclear_column(path, column, "patient")
    return None


def split_column(path: Path, table: Table) -> str | None:
    """Returns the column named `split`, or else the only one that holds splits and nothing else.

    Raises:
        InputError: if there is neither, but a column's name is nearly `split`.
    """
    if named := column_named(table, "split"):
        return named
    holding_splits = _columns_holding_only(table, lambda cell: cell.lower() in SPLIT_WORDS)
    if len(holding_splits) == 1:
        return holding_splits[0]
    for column in table.columns:
        if _resembles(normalise_name(column), "split"):
            raise _unclear_column(path, column, "split")
    return None


def view_reader(table: Table) -> Callable[[Mapping[str, str]], str]:
    """Returns a function that gives a row's view, from all the columns that speak of it."""
    stated = _stated_view_columns(table)
    described = _columns_named(table, _DESCRIBED_VIEWS)
    ordered = _columns_named(table, _ORDERED_VIEWS)

    def view_of(row: Mapping[str, str]) -> str:
        return views.resolve_view(
            [views.stated_view(row[column]) for column in stated],
            [views.described_view(row[column]) for column in described],
            [views.study_view(row[column]) for column in ordered],
        )

    return view_of


def _stated_view_columns(table: Table) -> list[str]:
    """Lists the columns named for the view, or else those that hold only views, with an AP."""
    named = [column for column in table.columns if _STATED_VIEWS.fullmatch(normalise_name(column))]
    if named:
        return named

    def is_view(cell: str) -> bool:
        return views.stated_view(cell) not in ("", views.UNCLEAR)

    return [
        column
        for column in _columns_holding_only(table, is_view)
        if any("AP" in cell.upper() for cell in _filled_cells(table, column))
    ]


def _columns_named(table: Table, names: Collection[str]) -> list[str]:
    return [column for column in table.columns if normalise_name(column) in names]


def _columns_holding_only(table: Table, accepts: Callable[[str], bool]) -> list[str]:
    """Lists the columns, but the id's, that have filled cells and only accepted ones."""
    return [
        column
        for column in table.columns
        if column != id_column(table)
        and all(map(accepts, _filled_cells(table, column)))
        and any(_filled_cells(table, column))
    ]


def _filled_cells(table: Table, column: str) -> Iterator[str]:
    return (row[column] for row in table.rows.values() if row[column])


def _resembles(name: str, *wanted: str) -> bool:
    """Tells whether the letters of `name` may be a misspelling of one of `wanted`."""
    letters = "".join(filter(str.isalpha, name))
    return bool(difflib.get_close_matches(letters, wanted, n=1, cutoff=0.85))


def _unclear_column(path: Path, column: str, wanted: str) -> InputError:
    return InputError(
        f"{path} has a column {column!r} but no {wanted}. Name it {wanted}, or unlike it."
    )
