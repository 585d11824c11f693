"""What segmentations and measurement reports share: their film, their model and their UIDs."""

import importlib.metadata
import io
from typing import Any, NamedTuple

import highdicom as hd
import pydicom
from pydicom.valuerep import format_number_as_ds

from jcxr.io.dicom import planes
from jcxr.io.dicom.concepts import PRIVATE_SCHEME
from jcxr.io.dicom.reader import opened
from jcxr.io.dicom.text import long_string
from jcxr.io.dicom.uids import film_uids, uid_of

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
_STAND_IN_CLASS = pydicom.uid.SecondaryCaptureImageStorage
_CLASSES = (
    pydicom.uid.ComputedRadiographyImageStorage,
    pydicom.uid.DigitalXRayImageStorageForPresentation,
    pydicom.uid.DigitalXRayImageStorageForProcessing,
)


class ModelId(NamedTuple):
    """The model that made a result.

    Attributes:
        name: what its user calls it, such as `default`. It enters no UID.
        digest: 16 hexadecimal digits that differ between models.
    """

    name: str
    digest: str


class Source(pydicom.Dataset):
    """The elements of a film that derived objects need.

    Attributes:
        digest: differs between films, even if their UIDs do not.
        sop_class: the film's own. SOPClassUID may hold a stand-in, since highdicom refuses private
            classes, and wants functional groups of any class that may have several frames.
    """

    digest: str
    sop_class: str


def source_of(path: str) -> Source:
    """Reads what derived objects need of a film, and fills the gaps that anonymising left."""
    source: Any = Source()
    source.file_meta = pydicom.dataset.FileMetaDataset()
    source.file_meta.TransferSyntaxUID = pydicom.uid.ExplicitVRLittleEndian
    with opened(path) as header:
        source.update({key: header.get(key) or "" for key in _TYPE_2})
        source.update({key: header.get(key) for key in _TYPE_3 if header.get(key)})
        source.sop_class = header.get("SOPClassUID") or _STAND_IN_CLASS
        source.SOPClassUID = source.sop_class if source.sop_class in _CLASSES else _STAND_IN_CLASS
        source.Modality = header.get("Modality") or "OT"
        source.Rows, source.Columns = header.Rows, header.Columns
        _add_plane(source, header)
        uids = film_uids(path, header)
    source.StudyInstanceUID = uids.study
    source.SeriesInstanceUID = uids.series
    source.SOPInstanceUID = uids.instance
    source.FrameOfReferenceUID = uids.frame_of_reference
    source.digest = uid_of(uids.digest, str(source.PatientID), str(source.PatientName))
    if source.PatientSex not in ("M", "F", "O"):
        source.PatientSex = ""
    for key, kind in (("PatientBirthDate", "DA"), ("StudyDate", "DA"), ("StudyTime", "TM")):
        try:
            getattr(pydicom.valuerep, kind)(source.get(key))
        except ValueError:  # Such as 00000000, or ANONYMIZED.
            setattr(source, key, "")
    return source


def _add_plane(source: Source, header: pydicom.Dataset) -> None:
    """Gives `source` the film's place in space, without which dcmqi reads no segmentation."""
    spacings = [*planes.itk_spacings(header), *planes.spacings(header), planes.DEFAULT_SPACING]
    elements = {
        "ImageOrientationPatient": planes.orientation(header) or planes.DEFAULT_ORIENTATION,
        "ImagePositionPatient": planes.position(header) or planes.DEFAULT_POSITION,
        "PixelSpacing": spacings[0],
        "SliceThickness": (1.0,),
    }
    for key, values in elements.items():
        setattr(source, key, [format_number_as_ds(value) for value in values])
    source.PositionReferenceIndicator = ""


def result_uid(source: Source, model: ModelId, result: object) -> str:
    """Makes an object's SOP Instance UID, from which all its other new UIDs follow.

    `result` is all that the object says of the film, in values that JSON can hold.
    """
    return uid_of(source.digest, model.digest, result)


def new_instance(uid: str, model: ModelId, series_number: int, title: str) -> dict[str, Any]:
    """Gives the arguments that highdicom's objects share, for one that is alone in its series."""
    scheme = hd.coding_schemes.CodingSchemeIdentificationItem(
        PRIVATE_SCHEME, name=f"{NAME}'s own terms", responsible_organization=NAME
    )
    return {
        "series_instance_uid": uid_of("series", uid),
        "series_number": series_number,
        "series_description": f"{NAME} {title}, model {model.digest[:8]}. {CAUTION}",
        "sop_instance_uid": uid,
        "instance_number": 1,
        "manufacturer": NAME,
        "manufacturer_model_name": long_string(model.name),
        "software_versions": [f"{NAME} {VERSION}", f"model {model.digest}"],
        "specific_character_set": "ISO_IR 192",
        "coding_schemes": [scheme],
    }


def encode(instance: pydicom.Dataset, source: Source) -> bytes:
    """Gives the bytes of an object's file, in which the film has its own SOP class again."""
    for element in instance.iterall():
        if element.keyword == "ReferencedSOPClassUID":
            element.value = source.sop_class
    file = io.BytesIO()
    instance.save_as(file, enforce_file_format=True)
    return file.getvalue()
