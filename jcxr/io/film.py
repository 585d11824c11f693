"""Defines `Film`, the one form that every format is read into, and the limits on its size."""

import dataclasses
import hashlib

import numpy as np

from jcxr.errors import InputError

MAX_PIXELS = 64_000_000
MAX_SIDE = 65_535  # As in DICOM and JPEG. libpng could not write the masks of a far longer one.

# DICOM's codes for common images that are not chest radiographs.
OTHER_MODALITIES = ("CT", "MR", "US", "MG", "NM", "PT", "ES", "XC", "SM", "OP", "IO", "PX")


@dataclasses.dataclass(frozen=True, eq=False)
class Film:
    """Holds a chest radiograph and what its file says of it.

    `jcxr.read` makes one, and brings one that was built by hand to the form described here.

    Attributes:
        pixels: float32 (H, W) from 0 to 1, upright, with bone bright.
        spacing_mm: between rows, then between columns; None if the file gives none.
        view: such as "PA" or "AP"; "UNCLEAR" if stated and not understood; else empty.
        source: the path of the file that it came from; empty if there is none.
        spacing_source: what in the file gave the spacing, such as "ImagerPixelSpacing".
        modality: DICOM's code, such as "DX" or "CT"; empty if unknown.
        mirrored: whether the file says that the patient's left is on the picture's left.
    """

    pixels: np.ndarray
    spacing_mm: tuple[float, float] | None = None
    view: str = ""
    source: str = ""
    spacing_source: str = ""
    modality: str = ""
    mirrored: bool = False


def film_digest(film: Film) -> str:
    """Returns 16 hexadecimal digits that change with a film's picture, from a sample of it."""
    return hashlib.sha256(film.pixels[::8, ::8].tobytes()).hexdigest()[:16]


def check_extent(path: str, *, height: int, width: int, frames: int) -> None:
    """Refuses a picture that is too large or has several frames, before it is decoded.

    Args:
        path: what messages call the picture.

    Raises:
        InputError: past `MAX_PIXELS` or `MAX_SIDE`, or with more than one frame.
    """
    if frames > 1:
        raise InputError(f"{path} holds {frames} frames. Save each picture as a file of its own.")
    if height * width > MAX_PIXELS:
        raise InputError(
            f"{path} has {width}x{height} pixels, past the limit of {MAX_PIXELS:,}. Scale it down."
        )
    if max(height, width) > MAX_SIDE:
        raise InputError(
            f"{path} has {width}x{height} pixels, past the limit of {MAX_SIDE:,} on a side. "
            "Crop it or scale it down."
        )
