"""Writes a picture as a DICOM Secondary Capture, which every viewer can show."""

import highdicom as hd
import numpy as np

from jcxr.io.dicom import derived
from jcxr.io.dicom.uids import array_digest

_SERIES_NUMBER = 9003


def encode_capture(
    source: derived.SourceImage, picture: np.ndarray, model: derived.ModelId
) -> bytes:
    """Encodes a `picture`, uint8 (H, W, 3), in the study of the film `source`."""
    uid = derived.result_uid(source, model, ["SC", array_digest(picture)])
    capture = hd.sc.SCImage.from_ref_dataset(
        source,
        pixel_array=picture,
        photometric_interpretation="RGB",
        bits_allocated=8,
        coordinate_system="PATIENT",
        patient_orientation=("L", "F"),
        **derived.new_instance(uid, model, _SERIES_NUMBER, "outlines"),
    )
    capture.copy_patient_and_study_information(source)
    capture.PatientOrientation = []  # A film may be stored mirrored or turned.
    capture.ImageType = ["DERIVED", "SECONDARY"]
    capture.BodyPartExamined = "CHEST"
    capture.BurnedInAnnotation = "YES"  # The film may have had some.
    return derived.encode(capture, source)
