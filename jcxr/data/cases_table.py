"""`cases.csv`: patients, splits, reference ratios and whatever else a user keeps there."""

import dataclasses
import difflib
import math
from collections.abc import Mapping
from pathlib import Path

from jcxr.data.case import SPLITS, Case
from jcxr.errors import InputError
from jcxr.io.files import picture_id
from jcxr.io.tables import read_table

_SPLIT_NAMES = {"training": "train", "valid": "val", "validation": "val", "testing": "test"}
_NO_VALUE = ("", "na", "n/a", "#n/a", "nan", "none", "null", "-")
_PATIENT_COLUMNS = ("patientid", "subject", "subjectid")


def describe(path: Path, cases: Mapping[str, Case], faults: list[str]) -> list[Case]:
    """Completes `cases`, given by id, from their rows. Adds what is wrong to `faults`."""
    table = read_table(path)
    if not table:
        raise InputError(f"{path} has a header and no rows. Fill it in, or remove it.")
    columns = list(next(iter(table.values())))
    _refuse_near_names(path, columns)
    described, lines = dict(cases), dict[str, int]()
    has_films = any(case.image for case in cases.values())
    for line, row in table.items():
        name = row["id"].replace("\\", "/")
        name = name if name in cases else picture_id(name)
        try:
            if name not in cases and not has_films:  # An unlabelled film, beside masks alone.
                continue
            if name not in cases:
                raise InputError(f"there is no film {row['id']!r}. Add it, or remove the row.")
            if lines.setdefault(name, line) != line:
                raise InputError(f"{name} is on line {lines[name]} too. Keep one of the two.")
            described[name] = dataclasses.replace(
                cases[name],
                patient=cases[name].patient if _is_blank(row, "patient") else row["patient"],
                split=_split(row["split"]) if "split" in row else None,
                ctr=None if _is_blank(row, "ctr") else _ratio(row["ctr"]),
                columns=row,
            )
        except InputError as error:
            faults.append(f"{path}, line {line}: {error}")
    if "split" in columns or "patient" in columns:
        faults += [f"{path} has no row for {name}. Add one." for name in cases if name not in lines]
    return list(described.values())


def _refuse_near_names(path: Path, columns: list[str]) -> None:
    """A patient or split column that went unnoticed would leak test films into training."""
    for column in columns:
        letters = "".join(filter(str.isalpha, column))
        near = difflib.get_close_matches(letters, ["patient", "split"], n=1, cutoff=0.85)
        near = ["patient"] if letters in _PATIENT_COLUMNS else near
        if near and near[0] not in columns:
            raise InputError(f"{path} has a column {column!r} but no {near[0]}. Name it {near[0]}.")


def _is_blank(row: Mapping[str, str], column: str) -> bool:
    return row.get(column, "").lower() in _NO_VALUE


def _split(text: str) -> str:
    split = _SPLIT_NAMES.get(text.lower(), text.lower())
    if split not in SPLITS:
        raise InputError(f"the split is {text!r}. Write train, val or test.")
    return split


def _ratio(text: str) -> float:
    try:
        # A ratio is below 1, so a comma in it can only be a decimal mark.
        value = float(text.removesuffix("%").replace(",", ".")) / (100 if "%" in text else 1)
    except ValueError:
        value = math.nan
    if not 0 < value < 1:
        raise InputError(f"the ctr is {text!r}. Write a ratio such as 0.48, or leave it empty.")
    return value
