"""The cardiothoracic ratio as a DICOM measurement report (PS3.16, TID 1500)."""

from collections.abc import Sequence
from pathlib import Path

import highdicom as hd
import numpy as np
import pydicom
from highdicom import sr
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from jcxr.io.dicom import derived

# A structure's leftmost and rightmost pixels, each as (x, y).
Ends = tuple[tuple[int, int], tuple[int, int]]

_DEVICE = pydicom.uid.generate_uid(entropy_srcs=[derived.NAME])
_PIXELS = Code("{pixels}", "UCUM", "pixels")


def write_sr(
    path: Path,
    source: pydicom.Dataset,
    *,
    ctr: float,
    heart: Ends,
    chest: Ends,
    column_mm: float | None,
    comments: Sequence[str],
) -> None:
    """Widths are in pixels unless `column_mm` is given. `source` is from `source_of`."""

    def width(name: Code, ends: Ends) -> sr.Measurement:
        (left, y), (right, other_y) = ends
        level = (y + other_y) / 2 + 0.5  # The first pixel reaches from 0 to 1.
        line = sr.CoordinatesForMeasurement(
            sr.GraphicTypeValues.POLYLINE,
            np.array([[left, level], [right + 1, level]]),
            sr.SourceImageForRegion.from_source_image(source),
        )
        value = round((right + 1 - left) * (column_mm or 1.0), 1)
        unit = codes.UCUM.Millimeter if column_mm else _PIXELS
        return sr.Measurement(name, value, unit, referenced_coordinates=[line])

    group = sr.MeasurementsAndQualitativeEvaluations(
        sr.TrackingIdentifier(hd.UID(), "Cardiothoracic ratio"),
        algorithm_id=sr.AlgorithmIdentification(derived.NAME, derived.VERSION),
        finding_sites=[sr.FindingSite(codes.SCT.Chest)],
        measurements=[
            sr.Measurement(derived.own_code("CTR", "Cardiothoracic ratio"), ctr, codes.UCUM.Ratio),
            width(derived.own_code("TCD", "Transverse cardiac diameter"), heart),
            width(codes.LN.TransverseThoracicDiameter, chest),
        ],
        source_images=[sr.SourceImageForMeasurementGroup.from_source_image(source)],
    )
    for comment in comments:
        group[0].ContentSequence.append(sr.TextContentItem(codes.DCM.Comment, comment, "CONTAINS"))
    device = sr.DeviceObserverIdentifyingAttributes(_DEVICE, derived.NAME)
    context = sr.ObservationContext(
        observer_device_context=sr.ObserverContext(codes.DCM.Device, device)
    )
    report = sr.MeasurementReport(context, codes.SCT.ImagingProcedure, [group])
    instance = derived.new_instance(9002, "cardiothoracic ratio")
    derived.save(path, sr.ComprehensiveSR([source], report[0], is_complete=True, **instance))
