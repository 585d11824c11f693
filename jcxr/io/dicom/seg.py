"""Writes masks as a DICOM Segmentation."""

import colorsys
from collections.abc import Collection

import highdicom as hd
import numpy as np
from pydicom.sr.codedict import codes

from jcxr.imaging.structures import Masks
from jcxr.io.dicom import derived
from jcxr.io.dicom.concepts import concept_of
from jcxr.io.dicom.segments import flagged_description
from jcxr.io.dicom.text import long_string, printable
from jcxr.io.dicom.uids import array_digest, uid_of

_SERIES_NUMBER = 9001
_HUE_STEP = 0.382  # The golden angle, in turns, keeps any number of colours apart.


def encode_seg(
    source: derived.SourceImage,
    masks: Masks,
    *,
    lesions: Collection[str],
    model: derived.ModelId,
    edited: Collection[str] = (),
) -> bytes:
    """Encodes each mask as a binary segment, so that masks may overlap.

    Args:
        source: the film, from `derived.read_source_image`.
        masks: boolean (H, W) by structure, on the film's grid.
        lesions: the structures that are lesions. All others are organs.
        model: what made the masks.
        edited: the structures that a person changed afterwards.

    Returns:
        The content of a DICOM file.
    """
    frames = np.stack(list(masks.values())).astype(bool, copy=False).view(np.uint8)
    kinds = [(name, name in lesions) for name in masks]
    result = ["SEG", kinds, array_digest(np.packbits(frames))]
    uid = derived.result_uid(source, model, result)
    segments = [
        _describe_segment(
            number, name, is_lesion=name in lesions, is_edited=name in edited, model=model
        )
        for number, name in enumerate(masks, 1)
    ]
    segmentation = hd.seg.Segmentation(
        source_images=[source],
        pixel_array=np.moveaxis(frames, 0, -1)[None],
        segmentation_type=hd.seg.SegmentationTypeValues.BINARY,
        segment_descriptions=segments,
        device_serial_number="0",
        content_label="CHEST",
        omit_empty_frames=False,
        **derived.new_instance(uid, model, _SERIES_NUMBER, "segmentation"),
    )
    if model.standing == "flagged":
        segmentation.ContentDescription = flagged_description(segmentation.PixelData)
    if edited:
        segmentation.ContentDescription = "Drawn by a model and edited by a person"
    segmentation.ContentCreatorName = ""  # DCMTK warns without it.
    # highdicom draws this UID at random.
    for item in (*segmentation.DimensionOrganizationSequence, *segmentation.DimensionIndexSequence):
        item.DimensionOrganizationUID = uid_of("dimensions", uid)
    return derived.encode(segmentation, source)


def _describe_segment(
    number: int, name: str, *, is_lesion: bool, is_edited: bool, model: derived.ModelId
) -> hd.seg.SegmentDescription:
    """Describes what one segment shows, and which model drew it."""
    concept = concept_of(name, is_lesion=is_lesion)
    sides = [concept.side] if concept.side else None
    algorithm = hd.AlgorithmIdentificationSequence(
        name=long_string(model.name),
        family=codes.DCM.ArtificialIntelligence,
        version=model.digest,
        source=f"{derived.NAME} {derived.VERSION}",
    )
    hue = number * _HUE_STEP % 1
    red, green, blue = (round(255 * level) for level in colorsys.hsv_to_rgb(hue, 0.65, 0.95))
    description = hd.seg.SegmentDescription(
        segment_number=number,
        segment_label=long_string(name),
        segmented_property_category=concept.category,
        segmented_property_type=hd.seg.SegmentedPropertyType(concept.type, sides),
        algorithm_type="SEMIAUTOMATIC" if is_edited else "AUTOMATIC",
        algorithm_identification=algorithm,
        display_color=hd.color.CIELabColor.from_rgb(red, green, blue),
    )
    description.SegmentDescription = printable(name)[:1024]  # The label may have been cut.
    return description
