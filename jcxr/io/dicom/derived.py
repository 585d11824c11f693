"""What segmentations and measurement reports share: their source, their maker and their codes."""

import importlib.metadata
from pathlib import Path
from typing import Any

import highdicom as hd
import pydicom
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from jcxr.io.dicom.reader import opened
from jcxr.io.files import replacing

NAME = "jcxr"
VERSION = importlib.metadata.version(NAME)
CAUTION = "Research use only"

_TYPE_2 = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("StudyDate", "StudyTime", "StudyID", "AccessionNumber", "ReferringPhysicianName"),
)
_TYPE_3 = (
    *("IssuerOfPatientID", "StudyDescription", "PatientIdentityRemoved"),
    *("DeidentificationMethod", "DeidentificationMethodCodeSequence"),
    *("LossyImageCompression", "LossyImageCompressionRatio", "LossyImageCompressionMethod"),
)
_UIDS = ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID")
_ORGANS = (codes.SCT.Lung, codes.SCT.Heart, codes.SCT.Clavicle, codes.SCT.Lesion)


def source_of(path: str) -> pydicom.Dataset:
    """What a derived object needs of a film's header, made whole where anonymising left gaps."""
    source: Any = pydicom.Dataset()
    with opened(path) as header:
        source.file_meta = header.file_meta
        source.update({key: header.get(key) or "" for key in _TYPE_2})
        source.update({key: header.get(key) for key in _TYPE_3 if header.get(key)})
        source.update({key: header.get(key) or hd.UID() for key in _UIDS})
        source.SOPClassUID = header.get("SOPClassUID") or pydicom.uid.SecondaryCaptureImageStorage
        source.Modality = header.get("Modality") or "OT"
        source.Rows, source.Columns = header.Rows, header.Columns
        source.PatientOrientation = header.get("PatientOrientation") or ["L", "F"]
    if source.PatientSex not in ("M", "F", "O"):
        source.PatientSex = ""
    for key, kind in (("PatientBirthDate", "DA"), ("StudyDate", "DA"), ("StudyTime", "TM")):
        try:
            getattr(pydicom.valuerep, kind)(source.get(key))
        except ValueError:  # Such as 00000000, or ANONYMIZED.
            setattr(source, key, "")
    return source


def new_instance(series_number: int, description: str) -> dict[str, Any]:
    return {
        "series_instance_uid": hd.UID(),
        "series_number": series_number,
        "series_description": f"{NAME} {description}. {CAUTION}",
        "sop_instance_uid": hd.UID(),
        "instance_number": 1,
        "manufacturer": NAME,
        "specific_character_set": "ISO_IR 192",
    }


def own_code(value: str, meaning: str) -> Code:
    """For what DICOM's own terms lack."""
    return Code(value[:16], "99JCXR", meaning[:64])


def concept(structure: str) -> tuple[Code, Code | None]:
    """What a structure is, and on which side of the patient."""
    side, _, organ = structure.partition("_")
    sides = {"left": codes.SCT.Left, "right": codes.SCT.Right}
    organ = organ if side in sides else structure
    known = {code.meaning.lower(): code for code in _ORGANS}
    return known.get(organ.removesuffix("s")) or own_code(organ, organ), sides.get(side)


def save(path: Path, instance: pydicom.Dataset) -> None:
    with replacing(path) as temporary:
        instance.save_as(temporary)
