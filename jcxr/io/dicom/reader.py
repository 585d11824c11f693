"""A DICOM file as a film. No message quotes a library's, which may quote the header."""

import contextlib
from collections.abc import Iterator

import pydicom
from pydicom import pixels as dicom_pixels

from jcxr.errors import InputError
from jcxr.imaging.contrast import stretch
from jcxr.io.dicom import facts, planes
from jcxr.io.dicom.codecs import stored_values
from jcxr.io.dicom.greys import brightness
from jcxr.io.dicom.view import read_view
from jcxr.io.film import Film, check_extent


def read(path: str) -> Film:
    with opened(path) as header:
        if "PixelData" not in header:
            kind = header.get("SOPClassUID")
            if kind and kind.keyword and "Image" not in kind.keyword:
                raise InputError(f"{path} is not a film, but DICOM's {kind.name}. Leave it out.")
            raise InputError(f"{path} is DICOM with no pixels, or is cut short. Export it again.")
        if header.get("Modality") == "SEG":
            raise InputError(f"{path} is not a film, but a DICOM segmentation. Leave it out.")
        frames = int(header.get("NumberOfFrames") or 1)
        check_extent(path, height=header.Rows, width=header.Columns, frames=frames)
        stored = stored_values(path, header)
        if header.PhotometricInterpretation == "PALETTE COLOR":
            stored = dicom_pixels.apply_color_lut(stored, header)
        spacing, spacing_source = planes.first_spacing(header)
        return Film(
            stretch(stored[..., :3].mean(-1)) if stored.ndim == 3 else brightness(stored, header),
            spacing,
            read_view(header),
            path,
            spacing_source=spacing_source,
            modality=facts.modality(header),
            mirrored=facts.is_mirrored(header),
        )


@contextlib.contextmanager
def opened(path: str, *, pixels: bool = True) -> Iterator[pydicom.Dataset]:
    """The file's elements, of which large ones are read only when used."""
    try:
        header = pydicom.dcmread(path, defer_size="1 MB", force=True, stop_before_pixels=not pixels)
        if not header.file_meta.get("TransferSyntaxUID"):
            implicit = header.original_encoding[0]
            syntaxes = pydicom.uid.ExplicitVRLittleEndian, pydicom.uid.ImplicitVRLittleEndian
            header.file_meta.TransferSyntaxUID = syntaxes[bool(implicit)]
        yield header
    except InputError:
        raise
    except Exception:  # pydicom raises many kinds, and only once an element is used.
        raise InputError(
            f"{path} has a DICOM header that is damaged or cut short. Export it again."
        ) from None
