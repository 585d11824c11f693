"""Decides which films are of one patient.

`cases.csv` names patients within its folder. A film that it leaves unnamed is of the patient in its
DICOM header, who is the same in every folder. A film with neither counts as its own patient.
"""

import collections
import contextlib
import dataclasses
import re
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING

from jcxr.data.case import Case
from jcxr.errors import InputError
from jcxr.io.patient_names import name_digest
from jcxr.io.reader import is_dicom
from jcxr.runtime.parallel import map_films

if TYPE_CHECKING:
    from jcxr.io.dicom.patient import DicomPatient

_PATIENT_FOLDER = re.compile(r"(?:^|/)(patient\d+)/", re.IGNORECASE)  # As in CheXpert.
_IMPORTED_NUMBER = re.compile(r"patient_\d+")  # What version 1 of `import` wrote for a PatientID.
_MANY_FILMS = 10  # From this many, a PatientID that most of a data set has is a placeholder.
MAX_DISTINCT_TRAITS = 2  # One patient's birth date may be mistyped once, and not twice.

_Person = tuple[str, str]  # As `Case.person` gives it.
_DicomFilms = Sequence[tuple[Case, "DicomPatient"]]


def identify_patients(cases: Sequence[Case]) -> list[Case]:
    """Gives each case that has no name from `cases.csv` the patient of its folder or its header.

    Returns:
        `cases` in the same order, with the fields from which `Case.person` follows filled in.
    """
    cases = [_with_patient_from_folder(case) for case in cases]
    headers = list(map_films(_read_header, cases, "Reading headers"))
    if not any(headers):
        return cases

    films_by_patient_id = collections.defaultdict(list)
    for case, header in zip(cases, headers, strict=True):
        if header:
            films_by_patient_id[header.key].append((case, header))
    dataset_sizes = collections.Counter(case.dataset for case in cases)
    placeholders = {
        key for key, films in films_by_patient_id.items() if _is_placeholder(films, dataset_sizes)
    }
    linked_patients = _link_to_dicom_patients(cases, films_by_patient_id, placeholders)
    return [
        dataclasses.replace(
            case,
            linked_patient=linked_patients.get(case.person, ""),
            dicom_patient=header.key if header else "",
            dicom_patient_is_shared=bool(header and header.key in placeholders),
        )
        for case, header in zip(cases, headers, strict=True)
    ]


def patient_notes(cases: Sequence[Case]) -> list[str]:
    """Returns a note on the films that count as their own patients, if there are any."""
    unnamed = [case for case in cases if not case.patient_is_named and not case.linked_patient]
    if not unnamed:
        return []
    films = "these films" if len(unnamed) == len(cases) else f"{len(unnamed)} of {len(cases)} films"
    has_placeholder = any(case.dicom_patient_is_shared for case in unnamed)
    cause = " (their one PatientID is taken for an anonymiser's)" if has_placeholder else ""
    return [
        f"Nothing names the patients of {films}{cause}, so each film counts as its own patient. "
        "If a patient has several, add a patient column to cases.csv."
    ]


def _with_patient_from_folder(case: Case) -> Case:
    """Names an unnamed patient after a folder such as `patient00001` in the film's id."""
    if case.patient_is_named:
        return case
    match = _PATIENT_FOLDER.search(case.patient)
    return case.of_patient(match[1]) if match else case


def _read_header(case: Case) -> "DicomPatient | None":
    """Returns the patient in a DICOM film's header, or None if there is none to be read."""
    with contextlib.suppress(InputError):  # It is reported when the film is read.
        if case.image and is_dicom(case.image):
            from jcxr.io.dicom.patient import read_patient  # Other films need not wait for pydicom.

            return read_patient(case.image)
    return None


def _is_placeholder(films: _DicomFilms, dataset_sizes: Mapping[str, int]) -> bool:
    """Tells whether the PatientID that `films` share is an anonymiser's, and so names nobody."""
    is_on_all = len(films) > 2 and len(films) == sum(dataset_sizes.values())
    counts = collections.Counter(case.dataset for case, _ in films)
    is_on_most = len(films) >= _MANY_FILMS and all(
        2 * count > dataset_sizes[dataset] for dataset, count in counts.items()
    )
    traits_differ = len({header.demographics for _, header in films}) > MAX_DISTINCT_TRAITS
    named = {case.person for case, _ in films if case.patient_is_named}
    has_two_names_in_one_table = len(named) > len({dataset for dataset, _ in named})
    return is_on_all or is_on_most or traits_differ or has_two_names_in_one_table


def _link_to_dicom_patients(
    cases: Sequence[Case],
    films_by_patient_id: Mapping[str, _DicomFilms],
    placeholders: Collection[str],
) -> dict[_Person, str]:
    """Returns the digest of a DICOM patient for each person who is linked to one.

    A PatientID links its films, unless it is a placeholder or the table has a name of its own for
    every one of them. Where a table's name joins several PatientIDs, the least digest stands for
    them all.
    """
    from scipy.cluster.hierarchy import DisjointSet  # It takes a fifth of a second to import.

    people = DisjointSet(case.person for case in cases)
    for key, films in films_by_patient_id.items():
        if key in placeholders:
            continue
        if any(_defers_to_header(case, header) for case, header in films):
            dicom_person = ("", key)
            people.add(dicom_person)
            for case, _ in films:
                people.merge(dicom_person, case.person)

    linked_patients: dict[_Person, str] = {}
    for group in people.subsets():
        dataset, key = min(group)  # A DICOM patient has no data set, and so sorts first.
        if not dataset:
            linked_patients |= dict.fromkeys(group, key)
    return linked_patients


def _defers_to_header(case: Case, header: "DicomPatient") -> bool:
    """Tells whether the table gives the film no name, or one that only stands for its PatientID."""
    if not case.patient_is_named:
        return True
    repeats_patient_id = name_digest(case.patient) == header.name
    return repeats_patient_id or bool(_IMPORTED_NUMBER.fullmatch(case.patient))
