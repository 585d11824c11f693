"""UIDs that follow from what they name, so that the same work gives the same UIDs."""

import hashlib
import json
import re
import uuid
from typing import NamedTuple

import numpy as np
import pydicom

from jcxr.io.dicom.codecs import stored_values
from jcxr.io.dicom.facts import text_of

_PATIENT = ("PatientID", "IssuerOfPatientID", "PatientName")
_STATED = ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID")


class FilmUids(NamedTuple):
    """A film's UIDs, made up where it has none.

    Attributes:
        digest: of its stored values and the other UIDs. It tells apart films to which an
            anonymiser gave the same UIDs, and is the same in every lossless transfer syntax.
    """

    study: str
    series: str
    instance: str
    frame_of_reference: str
    digest: str


def uid_of(*facts: object) -> str:
    """Makes a UID under the root for UUIDs (PS3.5 B.2) from values that JSON can hold."""
    return f"2.25.{uuid.uuid5(uuid.NAMESPACE_OID, json.dumps(['jcxr', *facts])).int}"


def array_digest(array: np.ndarray) -> str:
    """Digests an array's shape and bytes."""
    digest = hashlib.sha256(str(array.shape).encode())
    digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def film_uids(path: str, header: pydicom.Dataset) -> FilmUids:
    """Reads a film's UIDs, and makes up those that it lacks. It decodes the pixels."""
    pixels = array_digest(stored_values(path, header).astype("<i4"))
    facts = [pixels, *(text_of(header, key) for key in (*_PATIENT, *_STATED))]
    study, series, instance = (str(header.get(key) or uid_of(key, facts)) for key in _STATED)
    digest = hashlib.sha256(json.dumps([pixels, study, series, instance]).encode()).hexdigest()
    frame = text_of(header, "FrameOfReferenceUID")
    if not re.fullmatch(pydicom.uid.RE_VALID_UID, frame):  # Such as ANONYMIZED.
        frame = uid_of("FrameOfReferenceUID", digest)
    return FilmUids(study, series, instance, frame, digest)
