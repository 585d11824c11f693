"""Finds which columns of `cases.csv` give the film, the patient, the split and the view.

They go by many names, as in the tables of NIH's ChestX-ray14, MIMIC-CXR and CheXpert.
"""

import difflib
import re
from collections.abc import Callable, Mapping
from pathlib import Path

from jcxr.errors import InputError
from jcxr.io import views
from jcxr.io.tables import Table, plain_name

# By plain name, with the likeliest first.
ID_COLUMNS = (
    *("id", "imageindex", "dicomid", "imageid", "filmid", "filename", "imagename", "imagefile"),
    *("image", "film", "file", "imagepath", "filepath", "path"),
)
SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validate", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}

_PERSON = "patienten|patients?|paciente|paziente|subject|subj|participant|person|pat|pt"
_NUMBER = "id|uid|guid|identifier|no|nr|num|number|nummer|code|key|hash|index|idx|ref|pseudonym"
_PREFIX = "(anon\\w*|pseudo\\w*|deid\\w*|hashed|unique|study|hospital|local|research|dicom)?"
# With the surest first: two patients may share a name, and not a number.
_PATIENT_COLUMNS = (
    "patient",
    f"{_PREFIX}(({_PERSON})({_NUMBER}|mrn)+|({_NUMBER})(de|of)?({_PERSON})){_PREFIX}",
    f"{_PREFIX}(mrn|pid|empi|(medicalrecord|nhs|hospital)(no|num|number)|pseudonym)(id)?",
    f"{_PREFIX}({_PERSON.removesuffix('|pat|pt')})",
    f"({_PERSON})(full)?name",
)
_MAY_NAME_PATIENTS = re.compile(".*(patient|subject|participant|mrn).*(id|number|name)|.*mrn")
_STATED_VIEWS = re.compile(
    "(image|film|xray|cxr)?(view|projection|projektion)(position|type|name|code|label|dicom)*"
    "|appa|paap|viewcodesequencecodemeaning"
)
_DESCRIBED_VIEWS = ("frontallateral", "seriesdescription")
_ORDERED_VIEWS = (
    *("protocolname", "studydescription", "performedprocedurestepdescription"),
    *("procedurecodesequencecodemeaning", "patientorientationcodesequencecodemeaning"),
)


def id_column(table: Table) -> str:
    """Returns the column that names the films. `load_table` has made sure that there is one."""
    by_plain_name = {plain_name(column): column for column in reversed(table.columns)}
    return next(by_plain_name[name] for name in ID_COLUMNS if name in by_plain_name)


def patient_column(path: Path, table: Table) -> str | None:
    """Returns the column that names patients, if any.

    Raises:
        InputError: if a column only may. Unnoticed, it would leak patients into the test split.
    """
    for pattern in _PATIENT_COLUMNS:
        for column in table.columns:
            if re.fullmatch(pattern, plain_name(column)):
                return column
    for column in table.columns:
        name = plain_name(column)
        if _MAY_NAME_PATIENTS.fullmatch(name) or _resembles(name, "patient", "patientid"):
            raise _near_name(path, column, "patient")
    return None


def split_column(path: Path, table: Table) -> str | None:
    """Returns the column named `split`, or else the only one that holds splits and nothing else."""
    if named := [column for column in table.columns if plain_name(column) == "split"]:
        return named[0]
    holding = _columns_of(table, lambda cell: cell.lower() in SPLIT_WORDS)
    if len(holding) == 1:
        return holding[0]
    for column in table.columns:
        if _resembles(plain_name(column), "split"):
            raise _near_name(path, column, "split")
    return None


def view_reader(table: Table) -> Callable[[Mapping[str, str]], str]:
    """Returns a function that gives a row's view, from all the columns that speak of it."""
    stated = [column for column in table.columns if _STATED_VIEWS.fullmatch(plain_name(column))]
    stated = stated or _columns_of(
        table, lambda cell: views.stated_view(cell) not in ("", views.UNCLEAR), needs="AP"
    )
    described, ordered = (
        [column for column in table.columns if plain_name(column) in names]
        for names in (_DESCRIBED_VIEWS, _ORDERED_VIEWS)
    )
    return lambda row: views.settle(
        [views.stated_view(row[column]) for column in stated],
        [views.described_view(row[column]) for column in described],
        [views.ordered_view(row[column]) for column in ordered],
    )


def _columns_of(table: Table, accepts: Callable[[str], bool], needs: str = "") -> list[str]:
    """Lists the columns that have cells, all of them accepted, and one of them with `needs`."""
    found = []
    for column in table.columns:
        cells = (row[column] for row in table.rows.values() if row[column])
        if column != id_column(table) and all(map(accepts, cells)):
            filled = (row[column].upper() for row in table.rows.values() if row[column])
            found += [column] if any(needs in cell for cell in filled) else []
    return found


def _resembles(name: str, *wanted: str) -> bool:
    letters = "".join(filter(str.isalpha, name))
    return bool(difflib.get_close_matches(letters, wanted, n=1, cutoff=0.85))


def _near_name(path: Path, column: str, wanted: str) -> InputError:
    return InputError(
        f"{path} has a column {column!r} but no {wanted}. Name it {wanted}, or unlike it."
    )
