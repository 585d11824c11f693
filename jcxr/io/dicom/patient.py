"""Reads who a DICOM film is of. Only digests leave this module."""

from typing import NamedTuple

import pydicom

from jcxr.io.dicom.elements import text_of
from jcxr.io.dicom.reader import open_dicom
from jcxr.io.files import digest_of
from jcxr.io.patient_names import is_placeholder, name_digest


class DicomPatient(NamedTuple):
    """Holds digests of what a header says of its patient.

    Attributes:
        key: of the PatientID with its issuer. It is the same in every folder.
        name: of the PatientID alone, as `jcxr.io.patient_names.name_digest` gives it.
        demographics: of the birth date and sex, which one person's films share.
    """

    key: str
    name: str
    demographics: str


def read_patient(path: str) -> DicomPatient | None:
    """Reads the digests that identify a DICOM film's patient.

    Returns:
        None if the PatientID is missing, or is a placeholder such as ANONYMOUS.
    """
    with open_dicom(path, pixels=False) as header:
        return patient_of(header)


def patient_of(header: pydicom.Dataset) -> DicomPatient | None:
    """Returns what `read_patient` does, from a header that is open."""
    patient_id = _folded_text(header, "PatientID")
    issuer = _folded_text(header, "IssuerOfPatientID")
    birth_date = _folded_text(header, "PatientBirthDate")
    sex = _folded_text(header, "PatientSex")
    for qualifiers in header.get("IssuerOfPatientIDQualifiersSequence") or ():
        issuer = issuer or text_of(qualifiers, "UniversalEntityID")
    if is_placeholder(patient_id) or not patient_id.strip("0"):
        return None
    return DicomPatient(
        key=digest_of((issuer, patient_id)),
        name=name_digest(patient_id),
        demographics=digest_of((birth_date, sex)),
    )


def _folded_text(header: pydicom.Dataset, keyword: str) -> str:
    return text_of(header, keyword).strip().casefold()
