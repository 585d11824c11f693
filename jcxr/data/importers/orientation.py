"""Lists the orientations in which a NIfTI or NRRD file may be stored, going by its header.

A header gives the orientations that are possible, and perhaps one to presume. Several tools write
the same header for different ones, so `orientation_from_pixels` then chooses among them.

A film's *twin* is a NIfTI or NRRD copy of it, such as the one on which a label map was drawn.
"""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jcxr.errors import InputError
from jcxr.io.reader import is_dicom
from jcxr.io.volume import Volume


class SliceOrientation(NamedTuple):
    """Says how a stored slice becomes a picture: it is transposed or not, and then flipped.

    Attributes:
        columns_first: whether the first stored axis counts columns, so that it must be transposed.
        flip_rows: whether the rows are stored from the bottom up.
        flip_columns: whether the columns are stored from right to left.
    """

    columns_first: bool
    flip_rows: bool
    flip_columns: bool

    def apply(self, stored: np.ndarray) -> np.ndarray:
        """Returns a view of a stored slice as the picture (H, W)."""
        picture = stored.T if self.columns_first else stored
        row_step = -1 if self.flip_rows else 1
        column_step = -1 if self.flip_columns else 1
        return picture[::row_step, ::column_step]

    def picture_shape(self, stored_shape: tuple[int, ...]) -> tuple[int, ...]:
        """Returns the shape of the picture that a slice of `stored_shape` becomes."""
        return stored_shape[::-1] if self.columns_first else stored_shape


TOP_DOWN = SliceOrientation(columns_first=True, flip_rows=False, flip_columns=False)  # ITK's.
BOTTOM_UP = SliceOrientation(columns_first=True, flip_rows=True, flip_columns=False)  # dcm2niix's.
ROWS_FIRST = SliceOrientation(columns_first=False, flip_rows=False, flip_columns=False)  # NumPy's.
NAMED_ORIENTATIONS = {"top-down": TOP_DOWN, "bottom-up": BOTTOM_UP, "rows-first": ROWS_FIRST}
ALL_ORIENTATIONS = [
    SliceOrientation(*flags) for flags in itertools.product((True, False), repeat=3)
]

# The unit vectors of RAS coordinates.
_RIGHT, _ANTERIOR, _SUPERIOR = np.eye(3)


class OrientationCandidates(NamedTuple):
    """Holds what is known of a file's orientation before its pixels are looked at.

    Attributes:
        possible: the orientations in which it may be stored.
        presumed: the one to take unless the pixels say otherwise; None if there is none.
    """

    possible: Sequence[SliceOrientation]
    presumed: SliceOrientation | None = None

    @property
    def is_certain(self) -> bool:
        """Tells whether only one orientation is possible."""
        return len(self.possible) == 1


class FilmGeometry(NamedTuple):
    """Holds what a film's own file says of its position, which converters pass on.

    Attributes:
        axes: (2, 3), the directions in RAS along a row and down a column; None if not given.
        unplaced_spacing: the spacing that dcm2niix would give it, if it is a DICOM film that
            dcm2niix cannot place for want of a position or orientation; None otherwise.
        is_dicom: whether dcm2niix could have converted it at all.
    """

    axes: np.ndarray | None = None
    unplaced_spacing: Sequence[float] | None = None
    is_dicom: bool = False


def read_film_geometry(path: Path) -> FilmGeometry:
    """Reads the geometry of a film, which is empty unless it is DICOM."""
    if not is_dicom(str(path)):
        return FilmGeometry()
    from jcxr.io.dicom.elements import numbers_of  # Importing pydicom is slow.
    from jcxr.io.dicom.reader import open_dicom

    with open_dicom(str(path)) as header:
        cosines = numbers_of(header, "ImageOrientationPatient")
        position = numbers_of(header, "ImagePositionPatient")
        spacing = numbers_of(header, "PixelSpacing")[::-1]
    lps_to_ras = (-1, -1, 1)
    axes = np.reshape(cosines, (2, 3)) * lps_to_ras if len(cosines) == 6 else None
    if axes is not None and position:
        return FilmGeometry(axes, is_dicom=True)
    has_spacing = len(spacing) == 2 and all(spacing)
    return FilmGeometry(axes, unplaced_spacing=spacing if has_spacing else (1, 1), is_dicom=True)


def orientation_from_flag(
    path: Path, flag: str, volume: Volume, film: FilmGeometry
) -> SliceOrientation:
    """Returns the orientation that `--orientation` gives to the `volume` that was read from `path`.

    `flag` is a key of `NAMED_ORIENTATIONS`, or else "header", which follows the volume's affine.

    Raises:
        InputError: if the header is to be followed, and has no geometry.
    """
    if flag in NAMED_ORIENTATIONS:
        return NAMED_ORIENTATIONS[flag]
    if volume.steps is None or not volume.placed:
        raise InputError(f"{path} has no geometry in its header. Give another --orientation.")
    return _orientation_from_affine(volume.steps, film)


def candidates_from_header(volume: Volume, film: FilmGeometry) -> OrientationCandidates:
    """Lists the orientations in which real tools write a header such as this volume's."""
    if volume.steps is None:
        return _candidates_without_geometry(volume, film)
    steps = volume.steps
    spacing = np.linalg.norm(steps, axis=1)
    directions = steps / spacing[:, None]
    has_zero_origin = np.allclose(volume.origin, 0, atol=1e-3)

    # dcm2niix's header for a DICOM with no position: first its default, then that of `-y n`.
    flipped_origin = (1 - volume.shape[1]) * _ANTERIOR
    if np.allclose(steps, [_RIGHT, _ANTERIOR]) and np.allclose(volume.origin, flipped_origin):
        return OrientationCandidates([BOTTOM_UP], BOTTOM_UP)
    if not volume.placed:
        if volume.writer == "dcm2niix" and np.allclose(steps, [_RIGHT, -_ANTERIOR]):
            return OrientationCandidates([TOP_DOWN], TOP_DOWN)
        return _candidates_without_geometry(volume, film)

    # nibabel's default for a file with no geometry, such as dcm2niix's above, is centred.
    centre = volume.origin + (np.array(volume.shape) - 1) / 2 @ steps
    if np.allclose(directions, [-_RIGHT, _ANTERIOR]) and np.allclose(centre, 0, atol=1e-2):
        return OrientationCandidates(list(NAMED_ORIENTATIONS.values()), BOTTOM_UP)

    # ITK's default, for a picture or for such a file of dcm2niix's.
    if has_zero_origin and np.allclose(directions, [-_RIGHT, -_ANTERIOR]):
        presumed = _presumed_for_itk_default(volume, spacing, film)
        return OrientationCandidates([TOP_DOWN, BOTTOM_UP], presumed)

    # What people make up: the identity, perhaps times the spacing.
    from_affine = _orientation_from_affine(steps, film)
    identity_planes = ([_RIGHT, _ANTERIOR], [_ANTERIOR, _SUPERIOR])
    if has_zero_origin and any(np.allclose(directions, plane) for plane in identity_planes):
        if np.allclose(spacing, 1):
            return _candidates_without_geometry(volume, film)
        return OrientationCandidates([*NAMED_ORIENTATIONS.values(), from_affine])
    return OrientationCandidates([from_affine], from_affine)


def refine_with_twin(
    candidates: OrientationCandidates,
    label_map: Volume,
    twin: Volume,
    twin_orientation: SliceOrientation,
) -> OrientationCandidates:
    """Updates a label map's `candidates`, given how the twin of its film is stored.

    A label map on the twin's grid is stored alike. One that only has the twin's shape is presumed
    to be, unless its own header is certain, or it may be a square NumPy array.
    """
    if has_same_grid(label_map, twin):
        return OrientationCandidates([twin_orientation], twin_orientation)
    if candidates.is_certain or label_map.shape != twin.shape:
        return candidates
    possible = list(dict.fromkeys([*candidates.possible, twin_orientation]))
    may_be_numpy = candidates.presumed is None and ROWS_FIRST in candidates.possible
    is_square = label_map.shape[0] == label_map.shape[1]
    return OrientationCandidates(possible, None if may_be_numpy and is_square else twin_orientation)


def has_same_grid(first: Volume, second: Volume) -> bool:
    """Tells whether two files give the same shape and geometry, and so are stored alike."""
    if first.shape != second.shape:
        return False
    if first.steps is None or second.steps is None:
        return first.steps is None and second.steps is None
    same_origin = np.allclose(first.origin, second.origin, atol=0.01)
    return same_origin and np.allclose(first.steps, second.steps, rtol=1e-3, atol=1e-5)


def _candidates_without_geometry(volume: Volume, film: FilmGeometry) -> OrientationCandidates:
    """Lists the orientations of a bare array.

    If the array is not square, the film's shape will tell its axes apart.
    """
    possible = list(NAMED_ORIENTATIONS.values())
    if volume.writer == "dcm2niix":
        return OrientationCandidates(possible, BOTTOM_UP)
    if volume.writer == "slicer":
        return OrientationCandidates(possible, TOP_DOWN)
    if film.is_dicom or volume.shape[0] == volume.shape[1]:
        return OrientationCandidates(possible)
    return OrientationCandidates(possible, TOP_DOWN)


def _presumed_for_itk_default(
    volume: Volume, spacing: np.ndarray, film: FilmGeometry
) -> SliceOrientation | None:
    """Tells ITK's copy of a film from its copy of dcm2niix's volume, or returns None if unsure."""
    if volume.writer:
        return BOTTOM_UP if volume.writer == "dcm2niix" else TOP_DOWN
    if film.unplaced_spacing and np.allclose(spacing, film.unplaced_spacing, rtol=1e-3):
        return None
    return TOP_DOWN


def _orientation_from_affine(steps: np.ndarray, film: FilmGeometry) -> SliceOrientation:
    """Lines up a slice's axes with the film's, or with the usual ones if it gives none like them.

    Usually rows run to the patient's left, and columns to the feet. ITK lays a picture with no
    position of its own in the axial plane, where columns run to the back.
    """
    directions = steps / np.linalg.norm(steps, axis=1, keepdims=True)
    coronal = [-_RIGHT, -_SUPERIOR]
    axial = [-_RIGHT, -_ANTERIOR]
    sagittal = [-_ANTERIOR, -_SUPERIOR]
    # Between each stored axis and each axis of the picture, in the plane that fits best.
    cosines = max(
        (directions @ np.transpose(axes) for axes in (coronal, axial, sagittal)), key=np.linalg.norm
    )
    if film.axes is not None:
        film_cosines = directions @ film.axes.T
        if (np.abs(film_cosines).max(1) > 0.9).all():
            cosines = film_cosines
    columns_first = abs(cosines[0, 0] * cosines[1, 1]) >= abs(cosines[0, 1] * cosines[1, 0])
    across, down = np.diag(cosines if columns_first else cosines[::-1])
    return SliceOrientation(
        columns_first=bool(columns_first), flip_rows=bool(down < 0), flip_columns=bool(across < 0)
    )
