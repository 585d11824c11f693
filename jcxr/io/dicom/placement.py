"""Aligns a segmentation's frame with its film, by quarter turns, flips and whole-pixel shifts."""

from typing import NamedTuple

import numpy as np
import pydicom

from jcxr.errors import InputError
from jcxr.io.dicom import planes
from jcxr.io.dicom.planes import Vector

_ANGLE_TOLERANCE = 0.002  # In radians.
_PIXEL_TOLERANCE = 0.1
_PLANE_TOLERANCE_MM = 1.0
_IDENTITY = np.eye(2, dtype=int)
_FIX = "Export it on its film's own grid."


class FramePlane(NamedTuple):
    """Holds what a segmentation says of where one of its frames lies, which may be nothing.

    Attributes:
        orientation: the direction cosines along a row, then down a column.
        position: the centre of the first pixel, in millimetres.
        spacing: the millimetres between rows, then between columns.
        preserved: SpatialLocationsPreserved, which is `YES` if each pixel lies on the film's.
        by_dcmqi: whether dcmqi wrote it, in which case the geometry is that of a label image.
    """

    orientation: Vector | None
    position: Vector | None
    spacing: Vector | None
    preserved: str
    by_dcmqi: bool


def lay_on_film(
    path: str, frame: np.ndarray, plane: FramePlane, film: pydicom.Dataset
) -> np.ndarray:
    """Moves one frame of a segmentation onto its film's grid, without resampling.

    Args:
        path: the segmentation, for messages.
        frame: (rows, columns), as it is stored.
        plane: where the segmentation says that the frame lies.
        film: the film's header.

    Returns:
        An array of the film's shape and the frame's dtype.

    Raises:
        InputError: if that would take resampling, or the files leave its position in doubt.
    """
    shape = film.Rows, film.Columns
    if plane.orientation is None:
        if plane.preserved in ("NO", "REORIENTED_ONLY"):
            raise InputError(f"{path} was moved off its film's grid, and has no geometry. {_FIX}")
        if frame.shape != shape:
            raise InputError(f"{path} has another size than its film, and no geometry. {_FIX}")
        return frame
    frame_axes = _axes(plane.orientation)
    if frame.shape == shape and _is_pixel_for_pixel(frame_axes, plane.preserved, film):
        return frame
    return _turn_and_shift(path, frame, frame_axes, plane, film)


def _turn_and_shift(
    path: str, frame: np.ndarray, frame_axes: np.ndarray, plane: FramePlane, film: pydicom.Dataset
) -> np.ndarray:
    """Places a frame by its geometry, and pads it to the film's size if it is cropped."""
    film_axes = _axes(planes.orientation(film) or planes.DEFAULT_ORIENTATION)
    turn = _find_turn(frame_axes, film_axes)
    if turn is None:
        raise InputError(f"{path} lies in another plane than its film, or at an angle. {_FIX}")
    if plane.by_dcmqi:
        _refuse_ambiguous_orientation(path, frame_axes, film)

    shape = film.Rows, film.Columns
    turned, first_pixel = _turned(frame, turn)
    stated_spacing, _ = planes.first_spacing(film)
    spacing = np.array(plane.spacing or stated_spacing or planes.DEFAULT_SPACING)
    film_spacing = np.abs(turn) @ spacing
    offset = None
    if plane.position:
        corner = plane.position + (first_pixel * spacing) @ frame_axes
        offset = _pixel_offset(corner, film_axes, film_spacing, film)
    if turned.shape == shape:
        # A film with no position cannot contradict a frame that lies the same way.
        is_unconstrained = not planes.position(film) and np.array_equal(turn, _IDENTITY)
        if is_unconstrained or plane.position is None or offset == (0, 0):
            return turned
        raise InputError(f"{path} has its film's size, but lies in another place. {_FIX}")
    if not _is_film_spacing(film_spacing, turned.shape, film):
        raise InputError(f"{path} has another size and spacing than its film. {_FIX}")
    if offset is None or not (planes.position(film) or plane.by_dcmqi):
        raise InputError(f"{path} is cropped, and its place on the film is not certain. {_FIX}")
    return _pasted(path, turned, offset, shape)


def _axes(orientation: Vector) -> np.ndarray:
    """Returns the unit vectors (2, 3) in which an array's first and second index grow."""
    return np.reshape(orientation, (2, 3))[::-1]


def _find_turn(frame_axes: np.ndarray, film_axes: np.ndarray) -> np.ndarray | None:
    """Finds the signed permutation (2, 2) from the frame's axes to the film's, if there is one."""
    turn = np.rint(film_axes @ frame_axes.T).astype(int)
    return turn if np.allclose(turn @ frame_axes, film_axes, atol=_ANGLE_TOLERANCE) else None


def _is_pixel_for_pixel(frame_axes: np.ndarray, preserved: str, film: pydicom.Dataset) -> bool:
    """Tells whether a frame of the film's size lies on it as it is, whatever its position."""
    stated = planes.orientation(film)
    film_axes = _axes(stated or planes.lettered_orientation(film))
    is_parallel = np.allclose(frame_axes, film_axes, atol=_ANGLE_TOLERANCE)
    if stated:
        return preserved == "YES" and is_parallel
    return preserved == "YES" or is_parallel


def _refuse_ambiguous_orientation(path: str, frame_axes: np.ndarray, film: pydicom.Dataset) -> None:
    """Refuses a frame from dcmqi that may have been drawn on either of two copies of the film.

    ITK and dcm2niix both put a film with no position in the plane z = 0, but dcm2niix reverses its
    rows, and leaves no trace of that in the geometry.
    """
    in_default_plane = np.allclose(frame_axes[:, 2], 0)
    if in_default_plane and not planes.position(film):
        raise InputError(
            f"{path} may be upside down: dcmqi wrote it for a film with no ImagePositionPatient. "
            "Import the label image that it was made from."
        )


def _turned(frame: np.ndarray, turn: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Turns a frame to the film's axes, and gives the old index of what is now its first pixel."""
    is_reversed = turn.sum(axis=0) < 0
    first_pixel = np.where(is_reversed, np.subtract(frame.shape, 1), 0)
    flipped = np.flip(frame, tuple(np.flatnonzero(is_reversed).tolist()))
    is_transposed = turn[0, 0] == 0
    return (flipped.T if is_transposed else flipped), first_pixel


def _pixel_offset(
    point: np.ndarray, axes: np.ndarray, spacing: np.ndarray, film: pydicom.Dataset
) -> tuple[int, int] | None:
    """Finds the row and column of the film's grid at `point`, if it is the centre of a pixel."""
    shift = point - (planes.position(film) or planes.DEFAULT_POSITION)
    index = axes @ shift / spacing
    off_plane = abs(np.cross(*axes) @ shift)
    if off_plane > _PLANE_TOLERANCE_MM or np.abs(index - np.rint(index)).max() > _PIXEL_TOLERANCE:
        return None
    return round(index[0]), round(index[1])


def _is_film_spacing(spacing: np.ndarray, shape: tuple[int, ...], film: pydicom.Dataset) -> bool:
    """Tells whether a frame of `shape` has the film's own pixels, and was not resampled."""
    stated = planes.spacings(film)
    if any(np.allclose(spacing, each, rtol=1e-4) for each in stated):
        return True
    if planes.itk_spacings(film) or not np.allclose(spacing, planes.DEFAULT_SPACING):
        return False
    # ITK gives this film pixels of 1 mm. So does resampling, but to the film's extent.
    extents = [np.multiply(each, (film.Rows, film.Columns)) for each in stated]
    return not any(np.allclose(shape, extent, atol=1.5) for extent in extents)


def _pasted(
    path: str, frame: np.ndarray, offset: tuple[int, int], shape: tuple[int, int]
) -> np.ndarray:
    """Copies a frame onto a blank film, with its first pixel at `offset`."""
    rows, columns = np.nonzero(frame)
    film_rows = rows + offset[0]
    film_columns = columns + offset[1]
    inside = (film_rows >= 0) & (film_rows < shape[0])
    inside &= (film_columns >= 0) & (film_columns < shape[1])
    if not inside.all():
        raise InputError(f"{path} marks pixels outside its film. {_FIX}")
    pasted = np.zeros(shape, frame.dtype)
    pasted[film_rows, film_columns] = frame[rows, columns]
    return pasted
