"""Reads a DICOM Segmentation. Viewers' files often lack what highdicom's reader insists on."""

import math
import re
import zlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pydicom

from jcxr.errors import InputError
from jcxr.io.dicom import planes
from jcxr.io.dicom.elements import text_of
from jcxr.io.dicom.placement import FramePlane, lay_on_film
from jcxr.io.dicom.reader import open_dicom
from jcxr.io.dicom.text import long_string

_MAX_PIXELS = 1_000_000_000
# SNOMED CT's codes, and the SNOMED RT codes that they replaced.
_SIDES = {"7771000": "left", "G-A101": "left", "24028007": "right", "G-A100": "right"}
_ABNORMAL = ("49755003", "M-01000")
_BACKGROUND = "125040"  # DICOM's own code.


class FilmReference(NamedTuple):
    """Identifies a segmentation's film by its PatientID and UIDs, any of which may be empty."""

    patient: str
    study: str
    series: str
    instance: str
    frame_of_reference: str


def referenced_films(path: str) -> list[FilmReference]:
    """Lists the films that a segmentation is of, and none for any other kind of DICOM.

    Raises:
        InputError: if it is damaged or empty, or does not say which film a frame is of.
    """
    with open_dicom(path) as header:
        if "SegmentSequence" not in header and header.get("Modality") != "SEG":
            return []
        if not header.get("SegmentSequence") or "PixelData" not in header:
            raise InputError(f"{path} has no segments or no pixels. Export it again.")
        patient = text_of(header, "PatientID")
        study = text_of(header, "StudyInstanceUID")
        frame_of_reference = text_of(header, "FrameOfReferenceUID")
        if header.get("StudiesContainingOtherReferencedInstancesSequence"):
            study = ""  # The films may be in another study than the segmentation.
        series_of = _listed_films(header)
        instances = dict.fromkeys(_frame_sources(path, header))
        return [
            FilmReference(patient, study, series_of.get(instance, ""), instance, frame_of_reference)
            for instance in instances
        ]


def flagged_description(pixel_data: bytes) -> str:
    """Returns the ContentDescription of a flagged film's segmentation, which any edit outdates."""
    return f"Flagged, as drawn: {zlib.crc32(pixel_data.rstrip(bytes(1))):08x}"


def is_flagged_and_unedited(path: str) -> bool:
    """Says whether a segmentation is still as jcxr drew it on a film that it flagged."""
    with open_dicom(path) as header:
        description = text_of(header, "ContentDescription")
        return bool(description) and description == flagged_description(header.PixelData)


def read_segments(path: str, instance: str, film_path: str) -> list[tuple[str, np.ndarray]]:
    """Reads each segment's label and mask on one film.

    Args:
        path: a binary, fractional or label map segmentation.
        instance: the film's SOP Instance UID as the segmentation gives it; see `referenced_films`.
        film_path: the film's DICOM file.

    Returns:
        A label and a boolean (H, W) mask on the film's grid, for each segment but the background.

    Raises:
        InputError: if the file is inconsistent or too large, or does not lie on the film's grid.
    """
    with open_dicom(film_path) as film, open_dicom(path) as header:
        segments = {item.SegmentNumber: item for item in header.SegmentSequence}
        if len(segments) < len(header.SegmentSequence):
            raise InputError(f"{path} gives two segments one number. Export it again.")
        sources = _frame_sources(path, header)
        area = max(header.Rows * header.Columns, film.Rows * film.Columns)
        if max(len(sources), len(segments)) * area > _MAX_PIXELS:
            raise InputError(f"{path} has over {_MAX_PIXELS:,} pixels. Export fewer segments.")
        frames = _decode_frames(path, header, len(sources))
        background = _background_values(header)
        masks = {number: np.zeros((film.Rows, film.Columns), bool) for number in segments}
        for index, source in enumerate(sources):
            if source != instance:
                continue
            plane = _frame_plane(header, index)
            for number, mask in _frame_masks(path, header, frames[index], index):
                if number in background:
                    continue
                if number not in segments:
                    raise InputError(f"{path} marks a segment that it does not name. Export all.")
                masks[number] |= lay_on_film(path, mask, plane, film)
        foreground = [number for number in segments if number not in background]
        return [(_label(segments[number]), masks[number]) for number in foreground]


def _decode_frames(path: str, header: pydicom.Dataset, count: int) -> np.ndarray:
    """Decodes all `count` frames at once, since pydicom misplaces one that starts within a byte."""
    miscounted = InputError(f"{path} miscounts its frames. Export it again.")
    per_frame = header.get("PerFrameFunctionalGroupsSequence")
    if per_frame and len(per_frame) != count:
        raise miscounted
    bits = count * header.Rows * header.Columns * header.BitsAllocated
    padded_bytes = math.ceil(bits / 8) + 1
    syntax = header.file_meta.TransferSyntaxUID
    if syntax in pydicom.uid.UncompressedTransferSyntaxes and any(header.PixelData[padded_bytes:]):
        raise miscounted
    frames = header.pixel_array.reshape(-1, header.Rows, header.Columns)
    if len(frames) != count:
        raise miscounted
    return frames


def _frame_masks(
    path: str, header: pydicom.Dataset, frame: np.ndarray, index: int
) -> Iterator[tuple[int, np.ndarray]]:
    """Yields the number and the mask of each segment in one frame."""
    if header.SegmentationType == "LABELMAP":
        for number in np.unique(frame).tolist():
            yield number, frame == number
        return
    mask = frame > (header.get("MaximumFractionalValue") or 1) / 2
    if frame.any() and not mask.any():
        raise InputError(f"{path} has a segment that nowhere passes a half. Export it as binary.")
    yield _group_item(header, index, "SegmentIdentificationSequence").ReferencedSegmentNumber, mask


def _background_values(header: pydicom.Dataset) -> set[int]:
    """Finds the values of a label map that mark nothing."""
    if header.SegmentationType != "LABELMAP":
        return set()
    types = {
        item.SegmentNumber: _first_item(item, "SegmentedPropertyTypeCodeSequence").get("CodeValue")
        for item in header.SegmentSequence
    }
    declared = {number for number, code in types.items() if code == _BACKGROUND}
    if header.get("PixelPaddingValue") is not None:
        declared.add(header.PixelPaddingValue)
    return declared if 0 in types else declared | {0}


def _label(segment: pydicom.Dataset) -> str:
    """Names a segment. An organ that is labelled only by its type gets its coded side too."""
    label = text_of(segment, "SegmentLabel")
    description = text_of(segment, "SegmentDescription")
    if description and long_string(description) == label:  # jcxr cuts long labels so.
        label = description
    kind = _first_item(segment, "SegmentedPropertyTypeCodeSequence")
    meaning = text_of(kind, "CodeMeaning")
    modifier = _first_item(kind, "SegmentedPropertyTypeModifierCodeSequence")
    side = _SIDES.get(modifier.get("CodeValue"))
    category = _first_item(segment, "SegmentedPropertyCategoryCodeSequence").get("CodeValue")
    is_only_type = label.lower() in ("", meaning.lower())
    names_a_side = re.search("(?i)left|right", meaning)
    if side and is_only_type and not names_a_side and category not in _ABNORMAL:
        return f"{side} {meaning}"
    return label or meaning


def _frame_plane(header: pydicom.Dataset, index: int) -> FramePlane:
    """Reads what the functional groups say of where a frame lies."""
    spacings = planes.spacings(_group_item(header, index, "PixelMeasuresSequence"))
    source = _first_item(
        _group_item(header, index, "DerivationImageSequence"), "SourceImageSequence"
    )
    return FramePlane(
        orientation=planes.orientation(_group_item(header, index, "PlaneOrientationSequence")),
        position=planes.position(_group_item(header, index, "PlanePositionSequence")),
        spacing=spacings[0] if spacings else None,
        preserved=text_of(source, "SpatialLocationsPreserved"),
        by_dcmqi=header.get("Manufacturer") == "QIICR",
    )


def _frame_sources(path: str, header: pydicom.Dataset) -> list[str]:
    """Returns the SOP Instance UID of each frame's film, which is empty if the file names none.

    A frame that names no film is of the only one that the file names.
    """
    per_frame = []
    for index in range(int(header.get("NumberOfFrames") or 1)):
        uids = set()
        for derivation in _group_items(header, index, "DerivationImageSequence"):
            for item in derivation.get("SourceImageSequence") or ():
                uids.add(text_of(item, "ReferencedSOPInstanceUID"))
        per_frame.append(uids - {""})
    all_named = set(_listed_films(header)).union(*per_frame) or {""}
    sources = [uids or all_named for uids in per_frame]
    if any(len(uids) > 1 for uids in sources):
        raise InputError(f"{path} does not say which film it is of. Export one for each film.")
    return [min(uids) for uids in sources]


def _listed_films(header: pydicom.Dataset) -> dict[str, str]:
    """Maps the SOP Instance UID of each film that the file lists to that of its series."""
    series_of = {}
    for series in header.get("ReferencedSeriesSequence") or ():
        for item in series.get("ReferencedInstanceSequence") or ():
            if instance := text_of(item, "ReferencedSOPInstanceUID"):
                series_of[instance] = text_of(series, "SeriesInstanceUID")
    return series_of


def _group_items(header: pydicom.Dataset, index: int, keyword: str) -> list[pydicom.Dataset]:
    """Returns the items of a frame's own functional group, or else of the shared one."""
    per_frame = header.get("PerFrameFunctionalGroupsSequence") or []
    shared = header.get("SharedFunctionalGroupsSequence") or []
    for group in (*per_frame[index : index + 1], *shared):
        if group.get(keyword):
            return list(group[keyword])
    return []


def _group_item(header: pydicom.Dataset, index: int, keyword: str) -> pydicom.Dataset:
    """Returns the first item of a frame's functional group, or an empty one."""
    return next(iter(_group_items(header, index, keyword)), pydicom.Dataset())


def _first_item(dataset: pydicom.Dataset, keyword: str) -> pydicom.Dataset:
    """Returns a sequence's first item, or an empty one."""
    return next(iter(dataset.get(keyword) or ()), pydicom.Dataset())
