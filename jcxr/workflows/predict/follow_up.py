"""Numbers a batch's patients and studies, and follows each patient's CTR from study to study."""

import collections
import itertools
import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

from jcxr.data.patients import MAX_DISTINCT_TRAITS
from jcxr.io.files import write_json
from jcxr.io.output_folder import OutputFolder
from jcxr.io.views import comparable_view, is_pa_or_unstated
from jcxr.workflows.predict.journal import FACTS

Row = Mapping[str, Any]

STUDY_TABLE = "studies.csv"
COLUMNS = (
    *("patient", "study", "films", "id", "status", "view", "ctr", "ctr_low", "ctr_high"),
    *("enlarged", "reviewed", "days", "change", "compared_with"),
)

_NUMBERS = "numbers.json"


def patient_keys(rows: Sequence[Row]) -> list[str]:
    """Returns a key that each row shares with its patient's other films, or "" if none is known.

    A PatientID that comes with several birth dates or sexes is an anonymiser's, and joins nothing.
    """
    facts = [row.get(FACTS, {}) for row in rows]
    traits = collections.defaultdict(set)
    for each in facts:
        traits[each.get("patient")].add(each.get("traits"))

    def key(each: Row) -> str:
        is_named = len(traits[each.get("patient")]) <= MAX_DISTINCT_TRAITS
        return each.get("listed_patient") or (is_named and each.get("patient")) or ""

    return list(map(key, facts))


def numbered(out: OutputFolder, rows: Sequence[Row], *, assign: bool) -> list[Row]:
    """Returns `rows` with a `patient` and a `study`, whose numbers last as long as the folder.

    Args:
        assign: whether those that have no number yet get one.
    """
    path = out.state / _NUMBERS
    known = json.loads(path.read_bytes()) if path.exists() else {"patient": {}, "study": {}}
    counts = {column: len(numbers) for column, numbers in known.items()}
    result: list[Row] = []
    for row, patient in zip(rows, patient_keys(rows), strict=True):
        study = row.get(FACTS, {}).get("study") or (patient and f"film {row['id']}")
        cells = {}
        for column, key in (("patient", patient), ("study", study)):
            if key and assign:
                known[column].setdefault(key, len(known[column]) + 1)
            if key in known[column]:
                cells[column] = known[column][key]
        result.append({**row, **cells})
    if counts != {column: len(numbers) for column, numbers in known.items()}:
        write_json(path, known)
    return result


def study_rows(rows: Sequence[Row]) -> list[dict[str, Any]]:
    """Returns the rows of `studies.csv`, by patient and then by date, from `numbered` rows."""
    films = collections.defaultdict(list)
    for row in rows:
        if "study" in row and row["status"] != "skipped":
            films[row.get("patient", math.inf), row["study"]].append(row)
    studies: list[dict[str, Any]] = []
    for _, keys in itertools.groupby(sorted(films), lambda key: key[0]):
        studies += _follow([(min(films[key], key=_preference), len(films[key])) for key in keys])
    return studies


def _preference(row: Row) -> tuple[Any, ...]:
    """Sorts first the film that has a CTR, is PA, was reviewed and is surest, in that order."""
    is_pa = is_pa_or_unstated(row.get("view", ""))
    doubt = row.get("ctr_uncertainty", math.inf), -row.get("quality", 0)
    return "ctr" not in row, row["status"] != "ok", not is_pa, not row.get("reviewed"), *doubt


def _follow(chosen: Sequence[tuple[Row, int]]) -> list[dict[str, Any]]:
    """Lays out one patient's studies, from each one's chosen film and its number of films."""
    # Dates count from an origin that follows from the PatientID, which a table may join to another.
    origin = next((row[FACTS]["patient"] for row, _ in chosen if "day" in row[FACTS]), None)

    def day_of(row: Row) -> float:
        is_dated = "patient" in row and row[FACTS].get("patient") == origin
        return row[FACTS].get("day", math.inf) if is_dated else math.inf

    chosen = sorted(chosen, key=lambda pair: day_of(pair[0]))
    latest: dict[str, Row] = {}  # By view, since an AP film magnifies the heart.
    studies = []
    for row, films in chosen:
        study = {column: row[column] for column in COLUMNS if column in row} | {"films": films}
        view = comparable_view(row.get("view", ""))
        if day_of(row) < math.inf:
            study["days"] = int(day_of(row)) - int(day_of(chosen[0][0]))
            if "ctr" in row and view:
                if before := latest.get(view):
                    study["change"] = round(row["ctr"] - before["ctr"], 4)
                    study["compared_with"] = before["study"]
                latest[view] = row
        studies.append(study)
    return studies
