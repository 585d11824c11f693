"""Builds what segmentations and measurement reports share: their film, model and UIDs."""

import importlib.metadata
import io
from typing import Any, NamedTuple

import highdicom as hd
import pydicom
from pydicom.valuerep import DA, TM, format_number_as_ds

from jcxr.io.dicom import planes
from jcxr.io.dicom.concepts import PRIVATE_SCHEME
from jcxr.io.dicom.reader import open_dicom
from jcxr.io.dicom.text import long_string
from jcxr.io.dicom.uids import film_uids, uid_of

NAME = "jcxr"
VERSION = importlib.metadata.version(NAME)
CAUTION = "Research use only"

# The elements that are copied from the film. DICOM requires those of type 2, though they may be
# empty, and those of type 3 are optional.
_TYPE_2 = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("StudyDate", "StudyTime", "StudyID", "AccessionNumber", "ReferringPhysicianName"),
)
_TYPE_3 = (
    *("IssuerOfPatientID", "StudyDescription", "PatientIdentityRemoved"),
    *("DeidentificationMethod", "DeidentificationMethodCodeSequence"),
    *("LossyImageCompression", "LossyImageCompressionRatio", "LossyImageCompressionMethod"),
)
_FALLBACK_CLASS = pydicom.uid.SecondaryCaptureImageStorage
_KEPT_CLASSES = (
    pydicom.uid.ComputedRadiographyImageStorage,
    pydicom.uid.DigitalXRayImageStorageForPresentation,
    pydicom.uid.DigitalXRayImageStorageForProcessing,
)


class ModelId(NamedTuple):
    """Identifies the model that made a result.

    Attributes:
        name: what its user calls it, such as `default`. It enters no UID.
        digest: 16 hexadecimal digits that differ between models.
        standing: "flagged", or "accepted" or "corrected" by a person, or else empty.
    """

    name: str
    digest: str
    standing: str = ""


class SourceImage(pydicom.Dataset):
    """Holds the elements of a film that derived objects need.

    Attributes:
        digest: differs between films, even if their UIDs do not.
        sop_class: the film's own. SOPClassUID may hold a stand-in, since highdicom refuses private
            classes, and wants functional groups of any class that may have several frames.
    """

    digest: str
    sop_class: str


def read_source_image(path: str) -> SourceImage:
    """Reads what derived objects need of a film, and fills the gaps that anonymising left."""
    source: Any = SourceImage()
    source.file_meta = pydicom.dataset.FileMetaDataset()
    source.file_meta.TransferSyntaxUID = pydicom.uid.ExplicitVRLittleEndian
    with open_dicom(path) as header:
        source.update({key: header.get(key) or "" for key in _TYPE_2})
        source.update({key: header.get(key) for key in _TYPE_3 if header.get(key)})
        source.sop_class = header.get("SOPClassUID") or _FALLBACK_CLASS
        source.SOPClassUID = (
            source.sop_class if source.sop_class in _KEPT_CLASSES else _FALLBACK_CLASS
        )
        source.Modality = header.get("Modality") or "OT"
        source.Rows, source.Columns = header.Rows, header.Columns
        _add_plane(source, header)
        uids = film_uids(path, header)
    source.StudyInstanceUID = uids.study
    source.SeriesInstanceUID = uids.series
    source.SOPInstanceUID = uids.instance
    source.FrameOfReferenceUID = uids.frame_of_reference
    source.digest = uid_of(uids.digest, str(source.PatientID), str(source.PatientName))
    _blank_invalid_values(source)
    return source


def _blank_invalid_values(source: SourceImage) -> None:
    """Empties a sex, date or time that is not valid, such as 00000000 or ANONYMIZED."""
    if source.PatientSex not in ("M", "F", "O"):
        source.PatientSex = ""
    for keyword, parse in (("PatientBirthDate", DA), ("StudyDate", DA), ("StudyTime", TM)):
        try:
            parse(source.get(keyword))
        except ValueError:
            setattr(source, keyword, "")


def _add_plane(source: SourceImage, header: pydicom.Dataset) -> None:
    """Gives `source` the film's image plane, without which dcmqi reads no segmentation."""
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


def result_uid(source: SourceImage, model: ModelId, result: object) -> str:
    """Makes an object's SOP Instance UID, from which all its other new UIDs follow.

    `result` is all that the object says of the film, in values that JSON can hold.
    """
    return uid_of(source.digest, model.digest, result, *filter(None, [model.standing]))


def new_instance(uid: str, model: ModelId, series_number: int, title: str) -> dict[str, Any]:
    """Returns the keyword arguments that highdicom's objects share, for one in its own series.

    Args:
        uid: its SOP Instance UID, from `result_uid`.
        title: what it is, for the series description.
    """
    scheme = hd.coding_schemes.CodingSchemeIdentificationItem(
        PRIVATE_SCHEME, name=f"{NAME}'s own terms", responsible_organization=NAME
    )
    origins = {"accepted": "person accepted it", "corrected": "edited by a person"}
    origins["flagged"] = f"flagged, model {model.digest[:8]}"
    origin = origins.get(model.standing, f"model {model.digest[:8]}")
    return {
        "series_instance_uid": uid_of("series", uid),
        "series_number": series_number,
        "series_description": f"{NAME} {title}, {origin}. {CAUTION}",
        "sop_instance_uid": uid,
        "instance_number": 1,
        "manufacturer": NAME,
        "manufacturer_model_name": long_string(model.name),
        "software_versions": [f"{NAME} {VERSION}", f"model {model.digest}"],
        "specific_character_set": "ISO_IR 192",
        "coding_schemes": [scheme],
    }


def encode(instance: pydicom.Dataset, source: SourceImage) -> bytes:
    """Encodes an object as a DICOM file, in which the film has its own SOP class again."""
    for element in instance.iterall():
        if element.keyword == "ReferencedSOPClassUID":
            element.value = source.sop_class
    file = io.BytesIO()
    instance.save_as(file, enforce_file_format=True)
    return file.getvalue()
