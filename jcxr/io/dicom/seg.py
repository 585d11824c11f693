"""Masks as a DICOM Segmentation."""

from pathlib import Path

import highdicom as hd
import numpy as np
import pydicom
from pydicom.sr.codedict import codes

from jcxr.imaging.structures import ANATOMY, Masks
from jcxr.io.dicom import derived


def write_seg(path: Path, source: pydicom.Dataset, masks: Masks) -> None:
    """One binary segment for each mask, so that they may overlap. `source` is from `source_of`."""
    planes = np.stack(list(masks.values())).view(np.uint8)
    segmentation = hd.seg.Segmentation(
        source_images=[source],
        pixel_array=np.moveaxis(planes, 0, -1)[None],
        segmentation_type=hd.seg.SegmentationTypeValues.BINARY,
        segment_descriptions=[_describe(number, name) for number, name in enumerate(masks, 1)],
        manufacturer_model_name=derived.NAME,
        software_versions=derived.VERSION,
        device_serial_number="0",
        content_label="CHEST",
        omit_empty_frames=False,
        **derived.new_instance(9001, "segmentation"),
    )
    segmentation.PatientOrientation = source.PatientOrientation
    derived.save(path, segmentation)


def _describe(number: int, name: str) -> hd.seg.SegmentDescription:
    organ, side = derived.concept(name)
    normal, abnormal = codes.SCT.AnatomicalStructure, codes.SCT.MorphologicallyAbnormalStructure
    description = hd.seg.SegmentDescription(
        number,
        name[:64],
        normal if name in ANATOMY else abnormal,
        organ,
        hd.seg.SegmentAlgorithmTypeValues.AUTOMATIC,
        hd.AlgorithmIdentificationSequence(
            derived.NAME, codes.DCM.ArtificialIntelligence, derived.VERSION
        ),
    )
    if side:
        kind = description.SegmentedPropertyTypeCodeSequence[0]
        kind.SegmentedPropertyTypeModifierCodeSequence = [hd.sr.CodedConcept.from_code(side)]
    return description
