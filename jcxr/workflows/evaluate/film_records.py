"""Records the films of a run or an ensemble, so that no test score includes what it learned.

A record holds digests of a film and of its patient, and a 16x16 thumbnail. Model files hold none.
"""

import base64
import dataclasses
import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from jcxr.data.case import Case
from jcxr.data.copies import ThumbnailIndex
from jcxr.data.film_labels import Head, targets_of
from jcxr.data.fingerprints import Fingerprint, array_digest, fingerprint_cases, fingerprint_film
from jcxr.errors import InputError
from jcxr.io.formats import ENSEMBLE, RUN
from jcxr.io.patient_names import name_digest
from jcxr.model_files.locations import NAME_IN_RUN, Location, is_bundled

OWN = "data.jsonl"
INHERITED = "inherited.jsonl"  # The films that the run's `--init` and teacher learned from.


@dataclasses.dataclass(frozen=True, slots=True)
class FilmRecord:
    """Describes one film, as a line of `OWN` or `INHERITED`.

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
    def of(cls, case: Case, fingerprint: Fingerprint, *, learned: bool) -> "FilmRecord":
        """Describes `case`, with no name of a patient in plain text."""
        return cls(
            case.id,
            str(case.split),
            learned,
            fingerprint.film,
            fingerprint.masks,
            case.dataset,
            name_digest(case.patient) if case.patient_is_named else "",
            "" if case.dicom_patient_is_shared else case.dicom_patient,
            base64.b64encode(fingerprint.thumbnail.astype("<f2").tobytes()).decode(),
        )


def records_of(
    cases: Sequence[Case],
    fingerprints: Mapping[str, Fingerprint],
    heads: Sequence[Head],
    learned: Collection[str] = (),
) -> list[FilmRecord]:
    """Describes the `cases` of a run. A case's `masks` digest covers its labels for `heads` too.

    Args:
        learned: the ids of those that it trains or validates on.
    """
    records = []
    for case in cases:
        record = FilmRecord.of(case, fingerprints[case.id], learned=case.id in learned)
        if heads:
            labels = array_digest(list(targets_of(case, heads).values()), record.masks)
            record = dataclasses.replace(record, masks=labels)
        records.append(record)
    return records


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


def folder_of(model: Location) -> Path | None:
    """Returns the folder with the records of `model`; None for a model file on its own."""
    if is_bundled(model):
        return None
    path = Path(model)
    folder = path.parent if path.name == NAME_IN_RUN else path
    return folder if RUN.is_at(folder) or ENSEMBLE.is_at(folder) else None


def history(models: Iterable[Location]) -> list[FilmRecord]:
    """Lists the records of `models`, with those of their ancestors and their members."""
    records: list[FilmRecord] = []
    for folder in filter(None, map(folder_of, models)):
        records += read_records(folder, OWN) + read_records(folder, INHERITED)
    return list(dict.fromkeys(records))


def find_learned(
    records: Sequence[FilmRecord],
    cases: Sequence[Case],
    data: Sequence[Case],
    fingerprints: Mapping[str, Fingerprint] | None = None,
) -> tuple[set[str], set[str]]:
    """Finds the `cases` whose pixels, or whose patient, were learned from.

    A name in `cases.csv` is a recorded patient's if the two data sets have the same name, or if
    they give one name to one same film. Otherwise it may be a namesake's at another hospital.

    Args:
        data: all the cases that `cases` were chosen from.
        fingerprints: of `data`. Without them, the films that matter are decoded.

    Returns:
        The ids of those cases, and the ids of the others whose patients have such a name.
    """
    learned = [record for record in records if record.learned]
    if not learned:
        return set(), set()
    if fingerprints is None:
        fingerprints = fingerprint_cases(
            _worth_decoding(records, cases, data), [], fingerprint_film
        )

    # The data sets in which each patient's name was learned.
    datasets_of_name: dict[str | None, set[str]] = {}
    for record in learned:
        datasets_of_name.setdefault(record.patient, set()).add(record.dataset)
    same_datasets = _same_datasets(records, data, fingerprints)
    people = _people_with_learned_films(learned, data, fingerprints)
    for case in data:
        datasets = datasets_of_name.get(_name(case), ())
        if any((case.dataset, dataset) in same_datasets for dataset in datasets):
            people.add(case.person)
    known = {case.id for case in cases if case.person in people}
    namesakes = {case.id for case in cases if _name(case) in datasets_of_name}
    return known, namesakes - known


def _people_with_learned_films(
    learned: Sequence[FilmRecord], data: Sequence[Case], fingerprints: Mapping[str, Fingerprint]
) -> set[tuple[str, str]]:
    """Finds the patients of `data` with a learned film, a copy of one, or its DICOM patient."""
    digests = {record.film for record in learned}
    thumbnails = _thumbnail_index(learned)
    dicom_patients = {record.dicom_patient for record in learned} - {""}

    def was_learned(case: Case) -> bool:
        if case.dicom_patient in dicom_patients:
            return True
        if case.id not in fingerprints:
            return False
        fingerprint = fingerprints[case.id]
        return fingerprint.film in digests or len(thumbnails.copies_of(fingerprint.thumbnail)) > 0

    return {case.person for case in data if was_learned(case)}


def _same_datasets(
    records: Sequence[FilmRecord], data: Sequence[Case], fingerprints: Mapping[str, Fingerprint]
) -> set[tuple[str, str]]:
    """Pairs each data set's present name with the names that it has in `records`."""
    dataset_of = {(record.film, record.patient): record.dataset for record in records}
    pairs = {(case.dataset, case.dataset) for case in data}
    for case in data:
        if (
            case.id in fingerprints
            and (key := (fingerprints[case.id].film, _name(case))) in dataset_of
        ):
            pairs.add((case.dataset, dataset_of[key]))
    return pairs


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
    """Upgrades a row of version 1, which has no thumbnail or data set, and a plain patient."""
    patient = name_digest(row["patient"]) if "patient" in row else ""
    return {**row, "patient": patient, "learned": row["split"] != "test"}
