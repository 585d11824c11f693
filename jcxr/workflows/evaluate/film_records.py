"""What a run or an ensemble remembers of its films, so that no test score includes what it learned.

A record holds digests of a film and of its patient, and a 16x16 thumbnail. Model files hold none.
"""

import base64
import dataclasses
import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from jcxr.data.case import Case
from jcxr.data.copies import ThumbnailIndex
from jcxr.data.survey import Fingerprint, identify_film, survey
from jcxr.errors import InputError
from jcxr.imaging.structures import Structures
from jcxr.io.formats import ENSEMBLE, RUN
from jcxr.io.patient_names import name_digest
from jcxr.model_files.locations import NAME_IN_RUN, is_bundled, locate

OWN = "data.jsonl"
INHERITED = "inherited.jsonl"  # The films that the run's `--init` ancestors learned from.


@dataclasses.dataclass(frozen=True, slots=True)
class FilmRecord:
    """One line of `OWN` or `INHERITED`.

    Attributes:
        learned: whether the model was trained on it, or was chosen by it.
        film, masks: digests, as `Fingerprint` has them.
        dataset: the name of its folder, within which `patient` holds.
        patient, dicom_patient: digests; empty where there is none.
        thumbnail: `Fingerprint`'s, in base 64.
    """

    id: str
    split: str
    learned: bool
    film: str
    masks: str = ""
    dataset: str = ""
    patient: str = ""
    dicom_patient: str = ""
    thumbnail: str = ""

    @classmethod
    def of(cls, case: Case, identity: Fingerprint, *, learned: bool) -> "FilmRecord":
        return cls(
            case.id,
            str(case.split),
            learned,
            identity.film,
            identity.masks,
            case.dataset,
            name_digest(case.patient) if case.patient_is_named else "",
            "" if case.dicom_patient_is_shared else case.dicom_patient,
            base64.b64encode(identity.thumbnail.astype("<f2").tobytes()).decode(),
        )


def records_of(
    cases: Sequence[Case], identities: Mapping[str, Fingerprint], structures: Structures
) -> list[FilmRecord]:
    """Describes the `cases` of a run that learns `structures`."""
    wanted = set(structures.supervised)
    return [
        FilmRecord.of(
            case, identities[case.id], learned=case.split != "test" and bool(case.labelled & wanted)
        )
        for case in cases
    ]


def format_records(records: Iterable[FilmRecord]) -> str:
    """Formats the text of a file of records."""
    return "".join(json.dumps(dataclasses.asdict(record)) + "\n" for record in records)


def read_records(folder: Path, name: str = OWN) -> list[FilmRecord]:
    """Reads a file of records. Only the folders of runs and ensembles have any."""
    if not (RUN.read(folder) or ENSEMBLE.read(folder)):
        return []
    if name == INHERITED and not (folder / name).exists():
        return []
    try:
        rows = map(json.loads, (folder / name).read_text().splitlines())
        return [FilmRecord(**(row if "learned" in row else _from_version_1(row))) for row in rows]
    except (ValueError, TypeError, LookupError):
        raise InputError(f"{folder / name} is damaged. Restore it.") from None


def folder_of(model: str | Path) -> Path | None:
    """Returns the folder with the records of `model`; None for a model file on its own."""
    if is_bundled(model) or (path := locate(model)).name != NAME_IN_RUN:
        return None
    return path.parent if RUN.is_at(path.parent) or ENSEMBLE.is_at(path.parent) else None


def history(models: Iterable[str | Path]) -> list[FilmRecord]:
    """Lists the records of `models`, with those of their ancestors and their members."""
    folders = filter(None, map(folder_of, models))
    each = (read_records(folder, name) for folder in folders for name in (OWN, INHERITED))
    return list(dict.fromkeys(record for records in each for record in records))


def find_learned(
    records: Sequence[FilmRecord],
    cases: Sequence[Case],
    data: Sequence[Case],
    identities: Mapping[str, Fingerprint] | None = None,
) -> tuple[set[str], set[str]]:
    """Finds the `cases` whose pixels, or whose patient, were learned from.

    A name in `cases.csv` is a recorded patient's if the two data sets have the same name, or if
    they give one name to one same film. Otherwise it may be a namesake's at another hospital.

    Args:
        data: all the cases that `cases` were chosen from.
        identities: of `data`. Without them, the films that matter are decoded.

    Returns:
        The ids of those cases, and the ids of the others whose patients have such a name.
    """
    learned = [record for record in records if record.learned]
    if not learned:
        return set(), set()
    if identities is None:
        identities = survey(_worth_decoding(records, cases, data), [], identify_film)

    digests, copies = {record.film for record in learned}, _thumbnail_index(learned)
    dicom_patients = {record.dicom_patient for record in learned} - {""}
    named_films = {(record.film, record.patient): record.dataset for record in records}
    people, same_sets = set(), {(case.dataset, case.dataset) for case in data}
    for case in data:
        if case.dicom_patient in dicom_patients:
            people.add(case.person)
        if identity := identities.get(case.id):
            if identity.film in digests or len(copies.copies_of(identity.thumbnail)):
                people.add(case.person)
            if (key := (identity.film, _name(case))) in named_films:
                same_sets.add((case.dataset, named_films[key]))

    homes: dict[str | None, set[str]] = {}
    for record in learned:
        homes.setdefault(record.patient, set()).add(record.dataset)
    for case in data:
        if any((case.dataset, home) in same_sets for home in homes.get(_name(case), ())):
            people.add(case.person)
    known = {case.id for case in cases if case.person in people}
    return known, {case.id for case in cases if _name(case) in homes} - known


def _name(case: Case) -> str | None:
    return name_digest(case.patient) if case.patient_is_named else None


def _worth_decoding(
    records: Sequence[FilmRecord], cases: Sequence[Case], data: Sequence[Case]
) -> list[Case]:
    """Picks the films of the patients of `cases`, and those that may show a data set renamed."""
    people = {case.person for case in cases}
    names, datasets = {r.patient for r in records}, {r.dataset for r in records}
    return [
        case
        for case in data
        if case.person in people or (case.dataset not in datasets and _name(case) in names)
    ]


def _thumbnail_index(records: Sequence[FilmRecord]) -> ThumbnailIndex:
    stored = (base64.b64decode(record.thumbnail) for record in records if record.thumbnail)
    return ThumbnailIndex([np.frombuffer(content, "<f2") for content in stored])


def _from_version_1(row: dict[str, str]) -> dict[str, object]:
    """Version 1 has no thumbnail and no data set, and has a run's patients in plain text."""
    patient = name_digest(row["patient"]) if "patient" in row else ""
    return {**row, "patient": patient, "learned": row["split"] != "test"}
