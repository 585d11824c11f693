"""Writes the cardiothoracic ratio as a DICOM measurement report (PS3.16, TID 1500)."""

from collections.abc import Sequence

import numpy as np
from highdicom import sr
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from jcxr.imaging.spans import Span
from jcxr.io.dicom import derived
from jcxr.io.dicom.concepts import private_code
from jcxr.io.dicom.text import printable
from jcxr.io.dicom.uids import uid_of

_SERIES_NUMBER = 9002
_PIXELS = Code("{pixels}", "UCUM", "pixels")


def encode_sr(
    source: derived.SourceImage,
    *,
    ctr: float,
    heart: Span,
    chest: Span,
    pixel_mm: float | None,
    comments: Sequence[str],
    model: derived.ModelId,
) -> bytes:
    """Encodes the cardiothoracic ratio and both widths as a structured report.

    DICOM's codes for a cardiothoracic ratio and a thoracic diameter are those of fetal ultrasound.
    So the ratio has a private code, and the chest has SNOMED's Width. The heart cannot have that
    too: dcmqi reads only the group's finding site, and would report two widths of the chest.

    Args:
        source: the film, from `derived.read_source_image`.
        heart, chest: their widths, on the film's grid.
        pixel_mm: a pixel's length along the widths. If it is None, they are in pixels.
        comments: sentences to add to the measurements, such as warnings.
        model: what made the measurements.

    Returns:
        The content of a DICOM file.
    """
    ends = np.array([[*heart], [*chest]]).tolist()
    result = ["SR", float(ctr), ends, float(pixel_mm or 0), list(comments)]
    uid = derived.result_uid(source, model, result)
    ratio = private_code("CTR", "Cardiothoracic ratio")
    diameter = private_code("TCD", "Transverse cardiac diameter")
    group = sr.MeasurementsAndQualitativeEvaluations(
        sr.TrackingIdentifier(uid_of("tracking", uid), "Cardiothoracic ratio"),
        algorithm_id=sr.AlgorithmIdentification(printable(model.name), model.digest),
        finding_sites=[sr.FindingSite(codes.SCT.Chest)],
        measurements=[
            sr.Measurement(ratio, float(ctr), codes.UCUM.Ratio),
            _width_measurement(source, diameter, heart, pixel_mm),
            _width_measurement(source, codes.SCT.Width, chest, pixel_mm, site=codes.SCT.Chest),
        ],
        source_images=[sr.SourceImageForMeasurementGroup.from_source_image(source)],
    )
    for comment in comments:
        group[0].ContentSequence.append(sr.TextContentItem(codes.DCM.Comment, comment, "CONTAINS"))
    device = sr.DeviceObserverIdentifyingAttributes(uid_of("device"), derived.NAME)
    context = sr.ObservationContext(
        observer_device_context=sr.ObserverContext(codes.DCM.Device, device)
    )
    report = sr.MeasurementReport(context, codes.SCT.ImagingProcedure, [group])
    instance = derived.new_instance(uid, model, _SERIES_NUMBER, "cardiothoracic ratio")
    document = sr.ComprehensiveSR([source], report[0], is_complete=True, **instance)
    return derived.encode(document, source)


def _width_measurement(
    source: derived.SourceImage,
    name: Code | sr.CodedConcept,
    span: Span,
    pixel_mm: float | None,
    *,
    site: Code | None = None,
) -> sr.Measurement:
    """Describes a width, with a line along its axis on the film, from edge to edge."""
    middle = np.mean([*span], 0) + 0.5  # The first pixel reaches from 0 to 1.
    half = span.width / 2 * span.axis
    line = sr.CoordinatesForMeasurement(
        sr.GraphicTypeValues.POLYLINE,
        np.array([middle - half, middle + half]),
        sr.SourceImageForRegion.from_source_image(source),
    )
    width = span.width * (pixel_mm or 1)
    return sr.Measurement(
        name,
        round(float(width), 1),
        codes.UCUM.Millimeter if pixel_mm else _PIXELS,
        finding_sites=[sr.FindingSite(site)] if site else None,
        referenced_coordinates=[line],
    )
