"""Derives UIDs from what they name, so that the same work gives the same UIDs."""

import hashlib
import json
import re
import uuid
from typing import NamedTuple

import numpy as np
import pydicom

from jcxr.io.dicom.codecs import stored_values
from jcxr.io.dicom.elements import text_of

_PATIENT_KEYWORDS = ("PatientID", "IssuerOfPatientID", "PatientName")
_UID_KEYWORDS = ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID")


class FilmUids(NamedTuple):
    """Holds a film's UIDs, which are derived from its content where it has none.

    Attributes:
        digest: of its stored values and the other UIDs. It tells apart films to which an
            anonymiser gave the same UIDs, and is the same in every lossless transfer syntax.
    """

    study: str
    series: str
    instance: str
    frame_of_reference: str
    digest: str


def uid_of(*values: object) -> str:
    """Makes a UID under the root for UUIDs (PS3.5 B.2) from values that JSON can hold."""
    return f"2.25.{uuid.uuid5(uuid.NAMESPACE_OID, json.dumps(['jcxr', *values])).int}"


def array_digest(array: np.ndarray) -> str:
    """Hashes an array's shape and bytes."""
    digest = hashlib.sha256(str(array.shape).encode())
    digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def film_uids(path: str, header: pydicom.Dataset) -> FilmUids:
    """Reads a film's UIDs, and derives those that it lacks. It decodes the pixels."""
    pixel_digest = array_digest(stored_values(path, header).astype("<i4"))
    values = [pixel_digest, *(text_of(header, key) for key in (*_PATIENT_KEYWORDS, *_UID_KEYWORDS))]
    study, series, instance = (str(header.get(key) or uid_of(key, values)) for key in _UID_KEYWORDS)
    identity = json.dumps([pixel_digest, study, series, instance])
    digest = hashlib.sha256(identity.encode()).hexdigest()
    frame = text_of(header, "FrameOfReferenceUID")
    if not re.fullmatch(pydicom.uid.RE_VALID_UID, frame):  # Such as ANONYMIZED.
        frame = uid_of("FrameOfReferenceUID", digest)
    return FilmUids(study, series, instance, frame, digest)
