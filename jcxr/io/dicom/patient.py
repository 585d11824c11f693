"""Reads who a DICOM film is of. Only digests leave this module."""

from typing import NamedTuple

from jcxr.io.dicom.facts import text_of
from jcxr.io.dicom.reader import opened
from jcxr.io.files import digest_of
from jcxr.io.patient_names import is_placeholder, name_digest


class DicomPatient(NamedTuple):
    """Digests of what a header says of its patient.

    Attributes:
        key: of the PatientID with its issuer. It is the same in every folder.
        name: of the PatientID alone, as `jcxr.io.patient_names.name_digest` gives it.
        traits: of the birth date and sex, which one person's films share.
    """

    key: str
    name: str
    traits: str


def read_patient(path: str) -> DicomPatient | None:
    """Returns None if the PatientID is missing, or is a placeholder such as ANONYMOUS."""
    with opened(path, pixels=False) as header:
        name, issuer, birth, sex = (
            text_of(header, key).strip().casefold()
            for key in ("PatientID", "IssuerOfPatientID", "PatientBirthDate", "PatientSex")
        )
        for qualifiers in header.get("IssuerOfPatientIDQualifiersSequence") or ():
            issuer = issuer or text_of(qualifiers, "UniversalEntityID")
    if is_placeholder(name) or not name.strip("0"):
        return None
    return DicomPatient(digest_of((issuer, name)), name_digest(name), digest_of((birth, sex)))
