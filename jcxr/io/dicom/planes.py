"""Reads where a film lies in the patient's coordinates (LPS).

Radiographs seldom say. ITK, which reads them for 3D Slicer, then puts them in the plane z = 0 with
the first pixel at the origin, and segmentations that are to lie on them must do the same.
"""

import numpy as np
import pydicom

from jcxr.io.dicom.elements import numbers_of

DEFAULT_ORIENTATION = (1.0, 0.0, 0.0, 0.0, 1.0, 0.0)
DEFAULT_POSITION = (0.0, 0.0, 0.0)
DEFAULT_SPACING = (1.0, 1.0)

_SPACING_KEYWORDS = ("PixelSpacing", "ImagerPixelSpacing", "NominalScannedPixelSpacing")
_DIRECTIONS = {
    "L": (1.0, 0.0, 0.0),
    "R": (-1.0, 0.0, 0.0),
    "P": (0.0, 1.0, 0.0),
    "A": (0.0, -1.0, 0.0),
    "H": (0.0, 0.0, 1.0),
    "F": (0.0, 0.0, -1.0),
}

Vector = tuple[float, ...]


def orientation(header: pydicom.Dataset) -> Vector | None:
    """Reads the six direction cosines along a row and down a column, made exactly orthonormal.

    Returns:
        None if ImageOrientationPatient is missing, or is further off than rounding explains.
    """
    cosines = numbers_of(header, "ImageOrientationPatient")
    if len(cosines) != 6:
        return None
    axes = np.reshape(cosines, (2, 3))
    if not np.allclose(axes @ axes.T, np.eye(2), atol=0.02):
        return None
    along = axes[0] / np.linalg.norm(axes[0])
    down = axes[1] - (axes[1] @ along) * along
    down = down / np.linalg.norm(down)
    return (*along.tolist(), *down.tolist())


def lettered_orientation(header: pydicom.Dataset) -> Vector:
    """Derives the six direction cosines from PatientOrientation, or else assumes a frontal film."""
    match [str(letters)[:1] for letters in header.get("PatientOrientation") or ()]:
        case [along, down] if along in _DIRECTIONS and down in _DIRECTIONS:
            return (*_DIRECTIONS[along], *_DIRECTIONS[down])
    return (*_DIRECTIONS["L"], *_DIRECTIONS["F"])


def position(header: pydicom.Dataset) -> Vector | None:
    """Reads the centre of the first pixel in millimetres, or returns None if it is not stated."""
    point = numbers_of(header, "ImagePositionPatient")
    return tuple(point) if len(point) == 3 else None


def spacings(
    header: pydicom.Dataset, keywords: tuple[str, ...] = _SPACING_KEYWORDS
) -> list[Vector]:
    """Lists the usable spacings among `keywords`, each in millimetres between rows and columns."""
    pairs = [tuple(numbers_of(header, keyword)) for keyword in keywords]
    return [pair for pair in pairs if len(pair) == 2 and min(pair) > 0]


def first_spacing(header: pydicom.Dataset) -> tuple[tuple[float, float] | None, str]:
    """Returns the first of a film's `spacings`, if it has any, and the element that gives it."""
    for keyword in _SPACING_KEYWORDS:
        usable = spacings(header, (keyword,))
        if usable:
            row, column = usable[0]
            return (row, column), keyword
    return None, ""


def itk_spacings(header: pydicom.Dataset) -> list[Vector]:
    """Lists those of a film's spacings that ITK reads, which depends on its SOP class."""
    if header.get("SOPClassUID") == pydicom.uid.SecondaryCaptureImageStorage:
        return spacings(header, ("PixelSpacing", "NominalScannedPixelSpacing"))
    return spacings(header, ("ImagerPixelSpacing",))
