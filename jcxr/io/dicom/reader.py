"""Reads a film from a DICOM file or a pydicom dataset.

No message quotes one of pydicom's, which may quote the header and so name the patient.
"""

import contextlib
import io
from collections.abc import Iterator
from typing import Any

import pydicom
from pydicom import pixels as dicom_pixels
from pydicom import uid

from jcxr.errors import InputError
from jcxr.imaging.contrast import stretch
from jcxr.io.dicom import elements, planes
from jcxr.io.dicom.codecs import stored_values
from jcxr.io.dicom.greys import display_greys
from jcxr.io.dicom.view import read_view
from jcxr.io.encoded_file import EncodedFile, from_stream
from jcxr.io.film import Film, check_extent

_ITEM_TAG = b"\xfe\xff\x00\xe0"  # Compressed pixel data starts with one.
_ALWAYS_NEEDED = ("Rows", "Columns", "BitsAllocated", "PhotometricInterpretation")
_NEEDED_IF_UNCOMPRESSED = ("SamplesPerPixel", "PixelRepresentation")


def read(file: EncodedFile, *, source: str) -> Film:
    """Reads the film in a DICOM file, and records `source` as where it came from.

    Raises:
        InputError: if the file is damaged, too large, of several frames or not an image.
    """
    with open_dicom(file) as header:
        _require_image(file.name, header)
        if "PixelData" not in header:
            raise InputError(
                f"{file.name} is DICOM with no pixels, or is cut short. Export it again."
            )
        return _decode(file.name, header, source)


def read_dataset(dataset: Any, *, name: str, source: str) -> Film:
    """Reads the film in a caller's dataset, and leaves the dataset as it was.

    Args:
        dataset: a `pydicom.Dataset`, from a file or built in memory. It needs `file_meta` only if
            its pixels are compressed.
        name: what messages call it.
        source: the file that it came from, if any.

    Raises:
        InputError: as `read` does, or if an element that describes the pixels is missing.
    """
    with _as_input_errors(name):
        _require_image(name, dataset)
        if "PixelData" not in dataset or dataset.PixelData is None:
            raise InputError(
                f"{name} has no PixelData. Read it without `stop_before_pixels`, or call "
                "`set_pixel_data`."
            )
        header = _working_copy(name, dataset)
        needed = list(_ALWAYS_NEEDED)
        if header.file_meta.TransferSyntaxUID in uid.UncompressedTransferSyntaxes:
            needed += _NEEDED_IF_UNCOMPRESSED
        if missing := [keyword for keyword in needed if header.get(keyword) is None]:
            raise InputError(f"{name} lacks {', '.join(missing)}. Call `set_pixel_data` on it.")
        return _decode(name, header, source)


@contextlib.contextmanager
def open_dicom(path: str | EncodedFile, *, pixels: bool = True) -> Iterator[pydicom.Dataset]:
    """Yields a file's dataset, whose large elements are read only when they are used.

    Args:
        path: a DICOM file, with or without its preamble and file meta information.
        pixels: whether to read as far as the pixel data.

    Raises:
        InputError: in place of any other error in the block, since pydicom parses lazily.
    """
    file = path if isinstance(path, EncodedFile) else EncodedFile(path)
    with _as_input_errors(file.name):
        header = pydicom.dcmread(
            file.path_or_stream(), defer_size="1 MB", force=True, stop_before_pixels=not pixels
        )
        if not header.file_meta.get("TransferSyntaxUID"):
            is_implicit, _ = header.original_encoding
            header.file_meta.TransferSyntaxUID = (
                uid.ImplicitVRLittleEndian if is_implicit else uid.ExplicitVRLittleEndian
            )
        yield header


@contextlib.contextmanager
def _as_input_errors(name: str) -> Iterator[None]:
    """Turns every error into an `InputError` that does not quote it."""
    try:
        yield
    except InputError:
        raise
    except Exception:  # pydicom raises many kinds, and only once an element is used.
        raise InputError(
            f"{name} has a DICOM header that is damaged or cut short. Export it again."
        ) from None


def _require_image(name: str, header: pydicom.Dataset) -> None:
    """Refuses the objects that lie beside films, such as reports and segmentations."""
    if "PixelData" not in header:
        sop_class = header.get("SOPClassUID")
        if sop_class and sop_class.keyword and "Image" not in sop_class.keyword:
            raise InputError(f"{name} is not a film, but DICOM's {sop_class.name}. Leave it out.")
    elif header.get("Modality") == "SEG":
        raise InputError(f"{name} is not a film, but a DICOM segmentation. Leave it out.")


def _decode(name: str, header: pydicom.Dataset, source: str) -> Film:
    """Makes a film of a dataset that has pixel data and a transfer syntax."""
    frames = int(header.get("NumberOfFrames") or 1)
    check_extent(name, height=header.Rows, width=header.Columns, frames=frames)
    stored = stored_values(name, header)
    if header.PhotometricInterpretation == "PALETTE COLOR":
        stored = dicom_pixels.apply_color_lut(stored, header)
    is_colour = stored.ndim == 3
    pixels = stretch(stored[..., :3].mean(-1)) if is_colour else display_greys(stored, header)
    spacing_mm, spacing_source = planes.first_spacing(header)
    return Film(
        pixels,
        spacing_mm=spacing_mm,
        view=read_view(header),
        source=source,
        spacing_source=spacing_source,
        modality=elements.modality(header),
        mirrored=elements.is_mirrored(header),
    )


def _working_copy(name: str, dataset: pydicom.Dataset) -> pydicom.Dataset:
    """Returns a shallow copy of `dataset` that has a transfer syntax and immutable pixel data."""
    header = dataset[:]
    element = dataset["PixelData"]
    content = element.value
    if isinstance(content, io.BufferedIOBase):
        content = from_stream(content, name).content
    content = bytes(content)  # pydicom would clear the unused bits of a bytearray in place.
    header.add_new(element.tag, element.VR, content)

    syntax = getattr(dataset, "file_meta", {}).get("TransferSyntaxUID")
    if not syntax and content.startswith(_ITEM_TAG):
        raise InputError(
            f"{name} has compressed pixels, and does not say in which way. Set "
            "`file_meta.TransferSyntaxUID`."
        )
    if not syntax:
        _, is_little_endian = dataset.original_encoding  # It is None if built in memory.
        syntax = (
            uid.ExplicitVRBigEndian if is_little_endian is False else uid.ExplicitVRLittleEndian
        )
    header.file_meta = pydicom.dataset.FileMetaDataset()
    header.file_meta.TransferSyntaxUID = syntax
    return header
