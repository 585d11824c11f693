"""Decides which films are of one patient.

`cases.csv` names patients within its folder. A film that it leaves unnamed is of the patient in its
DICOM header, who is the same in every folder. A film with neither counts as its own patient.
"""

import collections
import contextlib
import dataclasses
import re
from collections.abc import Sequence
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
_MANY_FILMS = 10
_MOST_TRAITS = 2  # One patient's birth date may be mistyped once, and not twice.


def identify_patients(cases: Sequence[Case]) -> list[Case]:
    """Gives each case that has no name from `cases.csv` the patient of its folder or its header."""
    cases = [_by_folder(case) for case in cases]
    headers = list(map_films(_read_header, cases, "Reading headers"))
    if not any(headers):
        return cases
    from scipy.cluster.hierarchy import DisjointSet  # It takes a fifth of a second to import.

    films_of = collections.defaultdict(list)
    for case, header in zip(cases, headers, strict=True):
        if header:
            films_of[header.key].append((case, header))
    sizes = collections.Counter(case.dataset for case in cases)
    placeholders = {key for key, films in films_of.items() if _is_shared(films, sizes)}

    # A DICOM patient joins films unless the table has a name of its own for every one of them.
    people = DisjointSet(case.person for case in cases)
    for key, films in films_of.items():
        if key not in placeholders and any(_defers_to_header(*film) for film in films):
            people.add(("", key))
            for case, _ in films:
                people.merge(("", key), case.person)
    # The least member of a group is a DICOM patient, if it has any.
    least = {people[next(iter(group))]: min(group) for group in people.subsets()}

    def identified(case: Case, header: "DicomPatient | None") -> Case:
        scope, key = least[people[case.person]]
        return dataclasses.replace(
            case,
            linked_patient="" if scope else key,
            dicom_patient=header.key if header else "",
            dicom_patient_is_shared=bool(header and header.key in placeholders),
        )

    return [identified(*film) for film in zip(cases, headers, strict=True)]


def patient_notes(cases: Sequence[Case]) -> list[str]:
    """Returns a note on the films that count as their own patients, if there are any."""
    alone = [case for case in cases if not case.patient_is_named and not case.linked_patient]
    if not alone:
        return []
    which = "these films" if len(alone) == len(cases) else f"{len(alone)} of {len(cases)} films"
    shared = any(case.dicom_patient_is_shared for case in alone)
    cause = " (their one PatientID is taken for an anonymiser's)" if shared else ""
    return [
        f"Nothing names the patients of {which}{cause}, so each film counts as its own patient. "
        "If a patient has several, add a patient column to cases.csv."
    ]


def _by_folder(case: Case) -> Case:
    folder = None if case.patient_is_named else _PATIENT_FOLDER.search(case.patient)
    return case.of_patient(folder[1]) if folder else case


def _read_header(case: Case) -> "DicomPatient | None":
    with contextlib.suppress(InputError):  # It is reported when the film is read.
        if case.image and is_dicom(case.image):
            from jcxr.io.dicom.patient import read_patient  # Other films need not wait for pydicom.

            return read_patient(case.image)
    return None


def _is_shared(films: Sequence[tuple[Case, "DicomPatient"]], sizes: dict[str, int]) -> bool:
    """Whether the one PatientID of `films` is an anonymiser's, given the size of each data set."""
    counts = collections.Counter(case.dataset for case, _ in films)
    is_on_all = len(films) == sum(sizes.values()) > 2
    is_on_most = len(films) >= _MANY_FILMS and all(2 * n > sizes[k] for k, n in counts.items())
    traits = {header.traits for _, header in films}
    named = {case.person for case, _ in films if case.patient_is_named}
    is_contradicted = len(named) > len({dataset for dataset, _ in named})
    return is_on_all or is_on_most or len(traits) > _MOST_TRAITS or is_contradicted


def _defers_to_header(case: Case, header: "DicomPatient") -> bool:
    """Whether the table gives the film no name, or one that only repeats its PatientID."""
    if not case.patient_is_named:
        return True
    return name_digest(case.patient) == header.name or bool(
        _IMPORTED_NUMBER.fullmatch(case.patient)
    )
