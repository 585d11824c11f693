"""Reads from a header alone whether an object is worth decoding, and which study it is of."""

import contextlib
import datetime
import hashlib
import re
from typing import NamedTuple

import pydicom
from pydicom.valuerep import DA, TM

from jcxr.io.dicom import elements
from jcxr.io.dicom.elements import text_of
from jcxr.io.dicom.patient import patient_of
from jcxr.io.dicom.reader import open_dicom
from jcxr.io.dicom.view import read_view
from jcxr.io.files import digest_of
from jcxr.io.film import OTHER_MODALITIES

# Terms of BodyPartExamined (PS3.16, annex L) whose films show no whole chest. Any other is looked
# at, since chest films are often filed under the ribs, the spine or the trunk.
_OTHER_BODY_PARTS = (
    "ABDOMEN ABDOMENPELVIS ANKLE ARM BREAST CALCANEUS COCCYX CSPINE ELBOW EXTREMITY FACE FEMUR "
    "FINGER FOOT FOREARM HAND HEAD HIP HUMERUS JAW KNEE LEG LSPINE LSSPINE NECK PATELLA PELVIS "
    "SACRUM SCAPULA SHOULDER SKULL SSPINE THIGH THUMB TIBIA TMJ TOE WRIST"
)
_CHEST_WORDS = re.compile(r"chest|thora|t[oó]rax|torace|cxr|lung|pulmo|poumon", re.IGNORECASE)
_FILM_DESCRIPTIONS = ("SeriesDescription", "AcquisitionDeviceProcessingDescription", "ProtocolName")


class StudyFacts(NamedTuple):
    """Holds what places a film among its patient's others. None of it is a header's text.

    Attributes:
        patient, traits: digests of the PatientID, and of the birth date and sex. They are empty
            if no patient is named.
        study: a digest of its study, or empty.
        day: its study's date and time in days, from an origin that is this patient's own.
    """

    patient: str = ""
    traits: str = ""
    study: str = ""
    day: float | None = None


class Screening(NamedTuple):
    """Holds what a header says of its object.

    Attributes:
        not_a_chest_film: why it is no chest radiograph, or else empty.
    """

    not_a_chest_film: str
    view: str
    study: StudyFacts


def screen(path: str) -> Screening:
    """Reads a DICOM file as far as its pixels.

    Raises:
        InputError: if its header is damaged.
    """
    with open_dicom(path, pixels=False) as header:
        study = StudyFacts()
        with contextlib.suppress(Exception):  # A film can be read though these elements cannot.
            study = _study_facts(header)
        return Screening(_not_a_chest_film(header), read_view(header), study)


def _not_a_chest_film(header: pydicom.Dataset) -> str:
    sop_class = header.get("SOPClassUID") or header.file_meta.get("MediaStorageSOPClassUID")
    if header.get("Modality") == "SEG":
        return "This is a DICOM segmentation."
    if sop_class and sop_class.keyword and "Image" not in sop_class.keyword:
        return f"This is no picture, but DICOM's {sop_class.name}."
    if header.get("Modality") in ("SR", "PR", "KO", "DOC"):
        return f"This is no picture: its modality is {header.Modality}."
    if header.get("Manufacturer") == "jcxr":
        return "This is a picture that jcxr drew."
    if (modality := elements.modality(header)) in OTHER_MODALITIES:
        return f"This is not a chest radiograph: its modality is {modality}."
    part = re.sub("[^A-Z]", "", text_of(header, "BodyPartExamined").upper())
    described = " ".join(text_of(header, keyword) for keyword in _FILM_DESCRIPTIONS)
    if part in _OTHER_BODY_PARTS.split() and not _CHEST_WORDS.search(described):
        return f"This is not a chest radiograph: its body part is {part}."
    return ""


def _study_facts(header: pydicom.Dataset) -> StudyFacts:
    patient, day = patient_of(header), _day(header)
    key, traits = (patient.key, patient.demographics) if patient else ("", "")
    uid = text_of(header, "StudyInstanceUID")
    # An anonymiser may give every study one UID, so the patient and the date count too.
    is_known = re.fullmatch(pydicom.uid.RE_VALID_UID, uid) or (patient and day)
    study = digest_of((key, traits, uid, day and int(day))) if is_known else ""
    if not patient or day is None:
        return StudyFacts(key, traits, study)
    # Only those who know the PatientID can work the origin out, and so the date.
    secret = hashlib.sha256(text_of(header, "PatientID").strip().casefold().encode()).digest()
    return StudyFacts(key, traits, study, round(day + int.from_bytes(secret[:3]), 5))


def _day(header: pydicom.Dataset) -> float | None:
    """Returns the first valid date of the study or the film, with its time, in days."""
    for event in ("Study", "Series", "Acquisition", "Content"):
        with contextlib.suppress(ValueError):
            if date := DA(text_of(header, f"{event}Date")):
                time = datetime.time()
                with contextlib.suppress(ValueError):
                    time = TM(text_of(header, f"{event}Time")) or time
                return date.toordinal() + (time.hour + time.minute / 60) / 24
    return None
