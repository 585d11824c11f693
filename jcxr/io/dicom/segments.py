"""Reading a DICOM Segmentation. Viewers' files often lack what highdicom's reader insists on."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pydicom

from jcxr.errors import InputError
from jcxr.io.dicom import planes
from jcxr.io.dicom.facts import text_of
from jcxr.io.dicom.placement import FramePlane, lay_on_film
from jcxr.io.dicom.reader import opened
from jcxr.io.dicom.text import long_string

_MOST_PIXELS = 1_000_000_000
# SNOMED CT's codes, and the SNOMED RT codes that they replaced.
_SIDES = {"7771000": "left", "G-A101": "left", "24028007": "right", "G-A100": "right"}
_ABNORMAL = ("49755003", "M-01000")
_BACKGROUND = "125040"


class Reference(NamedTuple):
    """What a segmentation says of one film that it is of. Any part may be empty."""

    patient: str
    study: str
    series: str
    instance: str
    frame_of_reference: str


def referenced_films(path: str) -> list[Reference]:
    """Lists the films that a segmentation is of, and none for any other kind of DICOM."""
    with opened(path) as header:
        if "SegmentSequence" not in header and header.get("Modality") != "SEG":
            return []
        if not header.get("SegmentSequence") or "PixelData" not in header:
            raise InputError(f"{path} has no segments or no pixels. Export it again.")
        patient, study, frame = (
            text_of(header, key) for key in ("PatientID", "StudyInstanceUID", "FrameOfReferenceUID")
        )
        if header.get("StudiesContainingOtherReferencedInstancesSequence"):
            study = ""
        series = _listed_films(header)
        instances = dict.fromkeys(_frame_sources(path, header))
        return [Reference(patient, study, series.get(uid, ""), uid, frame) for uid in instances]


def read_segments(path: str, instance: str, film_path: str) -> list[tuple[str, np.ndarray]]:
    """Reads each segment's label and mask on one film, on that film's grid.

    Args:
        path: a binary, fractional or label map segmentation.
        instance: what it calls the film, from `referenced_films`.
        film_path: the film.
    """
    with opened(film_path) as film, opened(path) as header:
        segments = {item.SegmentNumber: item for item in header.SegmentSequence}
        if len(segments) < len(header.SegmentSequence):
            raise InputError(f"{path} gives two segments one number. Export it again.")
        sources = _frame_sources(path, header)
        area = max(header.Rows * header.Columns, film.Rows * film.Columns)
        if max(len(sources), len(segments)) * area > _MOST_PIXELS:
            raise InputError(f"{path} has over {_MOST_PIXELS:,} pixels. Export fewer segments.")
        frames = _frames(path, header, len(sources))
        background = _background(header)
        masks = {number: np.zeros((film.Rows, film.Columns), bool) for number in segments}
        for index in [index for index, source in enumerate(sources) if source == instance]:
            plane = _frame_plane(header, index)
            for number, mask in _frame_masks(path, header, frames[index], index):
                if number in background:
                    continue
                if number not in segments:
                    raise InputError(f"{path} marks a segment that it does not name. Export all.")
                masks[number] |= lay_on_film(path, mask, plane, film)
        return [(_label(segments[n]), masks[n]) for n in segments if n not in background]


def _frames(path: str, header: pydicom.Dataset, count: int) -> np.ndarray:
    """Decodes all `count` frames at once, since pydicom misplaces one that starts within a byte."""
    miscounted = InputError(f"{path} miscounts its frames. Export it again.")
    if len(header.get("PerFrameFunctionalGroupsSequence") or range(count)) != count:
        raise miscounted
    bits = count * header.Rows * header.Columns * header.BitsAllocated
    is_plain = header.file_meta.TransferSyntaxUID in pydicom.uid.UncompressedTransferSyntaxes
    if is_plain and any(header.PixelData[math.ceil(bits / 8) + 1 :]):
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
    yield _group(header, index, "SegmentIdentificationSequence").ReferencedSegmentNumber, mask


def _background(header: pydicom.Dataset) -> set[int]:
    """Finds the values of a label map that mark nothing."""
    if header.SegmentationType != "LABELMAP":
        return set()
    types = {
        item.SegmentNumber: _first(item, "SegmentedPropertyTypeCodeSequence").get("CodeValue")
        for item in header.SegmentSequence
    }
    declared = {number for number, code in types.items() if code == _BACKGROUND}
    if header.get("PixelPaddingValue") is not None:
        declared.add(header.PixelPaddingValue)
    return declared if 0 in types else declared | {0}


def _label(segment: pydicom.Dataset) -> str:
    """Names a segment. An organ that is labelled only by its type gets its coded side too."""
    label, description = (text_of(segment, key) for key in ("SegmentLabel", "SegmentDescription"))
    if description and long_string(description) == label:  # jcxr cuts long labels so.
        label = description
    kind = _first(segment, "SegmentedPropertyTypeCodeSequence")
    meaning = text_of(kind, "CodeMeaning")
    modifier = _first(kind, "SegmentedPropertyTypeModifierCodeSequence")
    side = _SIDES.get(modifier.get("CodeValue"))
    category = _first(segment, "SegmentedPropertyCategoryCodeSequence").get("CodeValue")
    is_plain = label.lower() in ("", meaning.lower()) and not re.search("(?i)left|right", meaning)
    if side and is_plain and category not in _ABNORMAL:
        return f"{side} {meaning}"
    return label or meaning


def _frame_plane(header: pydicom.Dataset, index: int) -> FramePlane:
    """Reads what the functional groups say of a frame's place."""
    spacings = planes.spacings(_group(header, index, "PixelMeasuresSequence"))
    source = _first(_group(header, index, "DerivationImageSequence"), "SourceImageSequence")
    return FramePlane(
        orientation=planes.orientation(_group(header, index, "PlaneOrientationSequence")),
        position=planes.position(_group(header, index, "PlanePositionSequence")),
        spacing=spacings[0] if spacings else None,
        preserved=text_of(source, "SpatialLocationsPreserved"),
        by_dcmqi=header.get("Manufacturer") == "QIICR",
    )


def _frame_sources(path: str, header: pydicom.Dataset) -> list[str]:
    """Gives the SOP Instance UID of each frame's film, which is empty if the file names none.

    A frame that names no film is of the only one that the file names.
    """
    own = []
    for index in range(int(header.get("NumberOfFrames") or 1)):
        derivations = _groups(header, index, "DerivationImageSequence")
        items = [item for each in derivations for item in each.get("SourceImageSequence") or ()]
        own.append({text_of(item, "ReferencedSOPInstanceUID") for item in items} - {""})
    named = set(_listed_films(header)).union(*own) or {""}
    sources = [uids or named for uids in own]
    if any(len(uids) > 1 for uids in sources):
        raise InputError(f"{path} does not say which film it is of. Export one for each film.")
    return [min(uids) for uids in sources]


def _listed_films(header: pydicom.Dataset) -> dict[str, str]:
    """Maps the SOP Instance UID of each film that the file lists to that of its series."""
    return {
        str(item.ReferencedSOPInstanceUID): text_of(series, "SeriesInstanceUID")
        for series in header.get("ReferencedSeriesSequence") or ()
        for item in series.get("ReferencedInstanceSequence") or ()
        if item.get("ReferencedSOPInstanceUID")
    }


def _groups(header: pydicom.Dataset, index: int, key: str) -> list[pydicom.Dataset]:
    """Gives the items of a frame's own functional group, or else of the shared one."""
    own = (header.get("PerFrameFunctionalGroupsSequence") or [])[index : index + 1]
    groups = [*own, *(header.get("SharedFunctionalGroupsSequence") or ())]
    return next((list(group[key]) for group in groups if group.get(key)), [])


def _group(header: pydicom.Dataset, index: int, key: str) -> pydicom.Dataset:
    """Gives the first of `_groups`, or an empty item."""
    return next(iter(_groups(header, index, key)), pydicom.Dataset())


def _first(dataset: pydicom.Dataset, key: str) -> pydicom.Dataset:
    """Gives a sequence's first item, or an empty one."""
    return next(iter(dataset.get(key) or ()), pydicom.Dataset())
