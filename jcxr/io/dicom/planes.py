"""Where a film lies in the patient's coordinates.

Radiographs seldom say. ITK, which reads them for 3D Slicer, then puts them in the plane z = 0 with
the first pixel at the origin, and segmentations that are to lie on them must do the same.
"""

import numpy as np
import pydicom

from jcxr.io.dicom.facts import numbers

DEFAULT_ORIENTATION = (1.0, 0.0, 0.0, 0.0, 1.0, 0.0)
DEFAULT_POSITION = (0.0, 0.0, 0.0)
DEFAULT_SPACING = (1.0, 1.0)

_SPACINGS = ("PixelSpacing", "ImagerPixelSpacing", "NominalScannedPixelSpacing")
_LETTERS = {
    **{"L": (1.0, 0.0, 0.0), "P": (0.0, 1.0, 0.0), "H": (0.0, 0.0, 1.0)},
    **{"R": (-1.0, 0.0, 0.0), "A": (0.0, -1.0, 0.0), "F": (0.0, 0.0, -1.0)},
}

Vector = tuple[float, ...]


def orientation(header: pydicom.Dataset) -> Vector | None:
    """Reads the directions along a row and down a column, and evens out their rounding."""
    cosines = numbers(header, "ImageOrientationPatient")
    if len(cosines) != 6:
        return None
    axes = np.reshape(cosines, (2, 3))
    if not np.allclose(axes @ axes.T, np.eye(2), atol=0.02):
        return None
    along = axes[0] / np.linalg.norm(axes[0])
    down = axes[1] - (axes[1] @ along) * along
    return (*along.tolist(), *(down / np.linalg.norm(down)).tolist())


def lettered_orientation(header: pydicom.Dataset) -> Vector:
    """Gives the same two directions from PatientOrientation, or else as a frontal film has them."""
    match [str(letters)[:1] for letters in header.get("PatientOrientation") or ()]:
        case [along, down] if along in _LETTERS and down in _LETTERS:
            return (*_LETTERS[along], *_LETTERS[down])
    return (*_LETTERS["L"], *_LETTERS["F"])


def position(header: pydicom.Dataset) -> Vector | None:
    """Reads the centre of the first pixel, in millimetres."""
    point = numbers(header, "ImagePositionPatient")
    return tuple(point) if len(point) == 3 else None


def spacings(header: pydicom.Dataset, keys: tuple[str, ...] = _SPACINGS) -> list[Vector]:
    """Lists the usable spacings among `keys`, each in millimetres between rows and columns."""
    pairs = [tuple(numbers(header, key)) for key in keys]
    return [pair for pair in pairs if len(pair) == 2 and min(pair) > 0]


def first_spacing(header: pydicom.Dataset) -> tuple[tuple[float, float] | None, str]:
    """Returns the first of a film's `spacings`, if it has any, and the element that gives it."""
    for key in _SPACINGS:
        for row, column in spacings(header, (key,)):
            return (row, column), key
    return None, ""


def itk_spacings(header: pydicom.Dataset) -> list[Vector]:
    """Lists those of a film's spacings that ITK reads, which depends on its SOP class."""
    if header.get("SOPClassUID") == pydicom.uid.SecondaryCaptureImageStorage:
        return spacings(header, ("PixelSpacing", "NominalScannedPixelSpacing"))
    return spacings(header, ("ImagerPixelSpacing",))
