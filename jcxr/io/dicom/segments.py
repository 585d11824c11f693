"""Reading a DICOM Segmentation. Viewers' files often lack what highdicom's reader insists on."""

import numpy as np
import pydicom

from jcxr.errors import InputError
from jcxr.io.dicom.reader import opened

_MOST_PIXELS = 1_000_000_000


def referenced_films(path: str) -> list[str]:
    """The SOP Instance UIDs that a segmentation is of; none for any other kind of DICOM."""
    with opened(path) as header:
        return (
            list(dict.fromkeys(_frame_sources(path, header))) if "SegmentSequence" in header else []
        )


def read_segments(path: str, film: str) -> list[tuple[str, np.ndarray]]:
    """Each segment's label and mask on one film. It may be binary, fractional or a label map."""
    with opened(path) as header:
        sources, shape = _frame_sources(path, header), (header.Rows, header.Columns)
        if max(len(sources), len(header.SegmentSequence)) * np.prod(shape) > _MOST_PIXELS:
            raise InputError(f"{path} has over {_MOST_PIXELS:,} pixels. Export fewer segments.")
        labels = {item.SegmentNumber: str(item.SegmentLabel) for item in header.SegmentSequence}
        masks = {number: np.zeros(shape, bool) for number in labels}
        half = (header.get("MaximumFractionalValue") or 1) / 2
        # All at once, since pydicom misplaces a single frame that starts within a byte.
        for index, frame in enumerate(header.pixel_array.reshape(-1, *shape)):
            if sources[index] != film:
                continue
            if header.SegmentationType == "LABELMAP":
                masks = {number: mask | (frame == number) for number, mask in masks.items()}
            else:
                segment = _group(header, index, "SegmentIdentificationSequence")
                masks[segment.ReferencedSegmentNumber] |= frame > half
        return [(labels[number], mask) for number, mask in masks.items() if number]


def _frame_sources(path: str, header: pydicom.Dataset) -> list[str]:
    """Frames that name no film are of the only one that the file names."""
    series = header.get("ReferencedSeriesSequence") or ()
    named = [item for each in series for item in each.get("ReferencedInstanceSequence") or ()]
    sources = []
    for index in range(int(header.get("NumberOfFrames") or 1)):
        own = _group(header, index, "DerivationImageSequence").get("SourceImageSequence")
        if len(items := own or named) != 1:
            raise InputError(f"{path} does not say which film it is of. Export one for each film.")
        sources.append(str(items[0].ReferencedSOPInstanceUID))
    return sources


def _group(header: pydicom.Dataset, index: int, key: str) -> pydicom.Dataset:
    """A frame's own functional group, or else the shared one."""
    own = (header.get("PerFrameFunctionalGroupsSequence") or [])[index : index + 1]
    groups = [*own, *(header.get("SharedFunctionalGroupsSequence") or ())]
    return next((group[key][0] for group in groups if group.get(key)), pydicom.Dataset())
