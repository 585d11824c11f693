"""Works out which way up a NIfTI or NRRD file is stored, or refuses it.

A header gives the orientations that are possible, and perhaps one to presume. Several tools write
the same header for different ones, so the anatomy and the film's edges then choose among them.
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jcxr.errors import InputError
from jcxr.imaging import similarity
from jcxr.imaging.structures import ANATOMY, Masks
from jcxr.imaging.upright import LUNGS, turned_mask
from jcxr.io.reader import is_dicom
from jcxr.io.volume import Volume


class Orientation(NamedTuple):
    """Says how a stored slice becomes a picture: it is transposed or not, and then flipped."""

    columns_first: bool
    flip_rows: bool
    flip_columns: bool

    def apply(self, plane: np.ndarray) -> np.ndarray:
        """Turns a stored `plane` into the picture (H, W)."""
        plane = plane.T if self.columns_first else plane
        return plane[:: -1 if self.flip_rows else 1, :: -1 if self.flip_columns else 1]

    def shape(self, stored: tuple[int, ...]) -> tuple[int, ...]:
        """Gives the shape of the picture that a plane of the shape `stored` becomes."""
        return stored[::-1] if self.columns_first else stored


TOP_DOWN = Orientation(columns_first=True, flip_rows=False, flip_columns=False)  # ITK's.
BOTTOM_UP = Orientation(columns_first=True, flip_rows=True, flip_columns=False)  # dcm2niix's.
ROWS_FIRST = Orientation(columns_first=False, flip_rows=False, flip_columns=False)  # NumPy's.
NAMED = {"top-down": TOP_DOWN, "bottom-up": BOTTOM_UP, "rows-first": ROWS_FIRST}
_ALL = [Orientation(*flags) for flags in itertools.product((True, False), repeat=3)]
_ADVICE = "Give --orientation top-down (ITK), bottom-up (dcm2niix), rows-first (NumPy) or header."

_RIGHT, _FRONT, _HEAD = np.eye(3)
# Scores are in the units of `similarity.edge_agreement`.
_BEYOND_CHANCE = 7  # No misplaced mask reaches this.
_MARGIN = 2  # By which one orientation must beat another, to rule it out or cast doubt on it.
_MARGIN_OVER_PRESUMED = 4
_MARGIN_OVER_HEADER = 5
_SAME_PICTURE = 0.8  # The least correlation of a film with its volume, whose window may differ.
_LIKE_A_CHEST = 0.66  # No turned film reaches this correlation with a phantom.
_CHEST_WEIGHT = 12  # Turns that correlation into a score.
_HEART_WEIGHT = 10  # Turns the heart's place, as a share of the film's height, into a score.


class Reading(NamedTuple):
    """Holds what is known before a file's pixels are looked at."""

    possible: Sequence[Orientation]
    presumed: Orientation | None = None

    @property
    def is_firm(self) -> bool:
        return len(self.possible) == 1


class FilmGeometry(NamedTuple):
    """Holds what a film's own file says of its place, which converters pass on.

    Attributes:
        axes: (2, 3), the directions in RAS along a row and down a column; None if not given.
        unplaced_spacing: the spacing that dcm2niix would give it, if it is a DICOM film that
            dcm2niix cannot place; None otherwise.
        is_dicom: whether dcm2niix could have converted it at all.
    """

    axes: np.ndarray | None = None
    unplaced_spacing: Sequence[float] | None = None
    is_dicom: bool = False


def film_geometry(path: Path) -> FilmGeometry:
    """Reads the geometry of a film. Only DICOM has any."""
    if not is_dicom(str(path)):
        return FilmGeometry()
    from jcxr.io.dicom.facts import numbers  # Importing pydicom is slow.
    from jcxr.io.dicom.reader import opened

    with opened(str(path)) as header:
        cosines = numbers(header, "ImageOrientationPatient")
        position = numbers(header, "ImagePositionPatient")
        spacing = numbers(header, "PixelSpacing")[::-1]
    axes = np.reshape(cosines, (2, 3)) * (-1, -1, 1) if len(cosines) == 6 else None
    if axes is not None and position:
        return FilmGeometry(axes, None, is_dicom=True)
    return FilmGeometry(axes, spacing if len(spacing) == 2 and all(spacing) else (1, 1), True)


def stated(path: Path, name: str, volume: Volume, film: FilmGeometry) -> Orientation:
    """Gives the orientation that `--orientation` names."""
    if name in NAMED:
        return NAMED[name]
    if volume.steps is None or not volume.placed:
        raise InputError(f"{path} has no geometry in its header. Give another --orientation.")
    return _by_directions(volume.steps, film)


def read_header(volume: Volume, film: FilmGeometry) -> Reading:
    """Lists the orientations in which real tools write a header such as this one."""
    if volume.steps is None:
        return _without_geometry(volume, film)
    steps, origin = volume.steps, volume.origin
    spacing = np.linalg.norm(steps, axis=1)
    directions = steps / spacing[:, None]
    at_zero = np.allclose(origin, 0, atol=1e-3)
    # dcm2niix's header for a DICOM with no position, as it is by default and with `-y n`.
    if np.allclose(steps, [_RIGHT, _FRONT]) and np.allclose(origin, (1 - volume.shape[1]) * _FRONT):
        return Reading([BOTTOM_UP], BOTTOM_UP)
    if not volume.placed:
        if volume.writer == "dcm2niix" and np.allclose(steps, [_RIGHT, -_FRONT]):
            return Reading([TOP_DOWN], TOP_DOWN)
        return _without_geometry(volume, film)
    # What nibabel makes up for a file with no geometry, such as that one, is centred.
    centre = origin + (np.array(volume.shape) - 1) / 2 @ steps
    if np.allclose(directions, [-_RIGHT, _FRONT]) and np.allclose(centre, 0, atol=1e-2):
        return Reading(list(NAMED.values()), BOTTOM_UP)
    # What ITK makes up for a picture or for that file.
    if at_zero and np.allclose(directions, [-_RIGHT, -_FRONT]):
        return Reading([TOP_DOWN, BOTTOM_UP], _presumed_of_itk(volume, spacing, film))
    # What people make up: the identity, perhaps times the spacing.
    by_header = _by_directions(steps, film)
    if at_zero and any(np.allclose(directions, np.eye(3)[k : k + 2]) for k in (0, 1)):
        if np.allclose(spacing, 1):
            return _without_geometry(volume, film)
        return Reading([*NAMED.values(), by_header])
    return Reading([by_header], by_header)


def with_twin(reading: Reading, mask: Volume, twin: Volume, turn: Orientation) -> Reading:
    """Narrows a mask's `reading`, given a volume of its film that is stored as `turn` says."""
    if has_same_grid(mask, twin):
        return Reading([turn], turn)
    if reading.is_firm or mask.shape != twin.shape:
        return reading
    possible = list(dict.fromkeys([*reading.possible, turn]))
    may_be_numpy = reading.presumed is None and ROWS_FIRST in reading.possible
    is_square = mask.shape[0] == mask.shape[1]
    return Reading(possible, None if may_be_numpy and is_square else turn)


def has_same_grid(first: Volume, second: Volume) -> bool:
    """Tells whether two files give the same shape and geometry, and so are stored alike."""
    if first.shape != second.shape:
        return False
    if first.steps is None or second.steps is None:
        return first.steps is None and second.steps is None
    same_origin = np.allclose(first.origin, second.origin, atol=0.01)
    return same_origin and np.allclose(first.steps, second.steps, rtol=1e-3, atol=1e-5)


def of_twin(path: Path, twin: Volume, pixels: np.ndarray) -> Orientation:
    """Finds how a film's volume is stored, by comparing it with the film's `pixels`."""
    plane, film = similarity.shrink(twin.layers[0]), similarity.shrink(pixels)
    scores = {
        turn: abs(similarity.correlation(turn.apply(plane), film))
        for turn in _ALL
        if turn.shape(twin.shape) == pixels.shape
    }
    if not max(scores.values(), default=0) >= _SAME_PICTURE:
        raise InputError(f"{path} has the film's name, but another picture. Move it away.")
    # A film that is its own mirror image fits both ways, and no converter mirrors one.
    best = [turn for turn, score in scores.items() if score > max(scores.values()) - 1e-5]
    return min(best, key=lambda turn: turn.flip_columns)


def of_mask(
    path: Path, reading: Reading, volume: Volume, masks: Masks, pixels: np.ndarray
) -> Orientation:
    """Finds how a label map is stored, from its `masks` as stored and from the film's `pixels`."""
    fitting = [turn for turn in reading.possible if turn.shape(volume.shape) == pixels.shape]
    if not fitting and volume.shape in (pixels.shape, pixels.shape[::-1]):
        raise InputError(f"{path} is on its side, if its header is right. {_ADVICE}")
    if not fitting:
        return reading.presumed or TOP_DOWN  # It is refused for its size.
    if len(fitting) > 1 and all(_look_alike(mask, fitting) for mask in masks.values()):
        return fitting[0]
    film = similarity.shrink(pixels)
    small = {name: similarity.shrink(mask) for name, mask in masks.items() if mask.any()}

    @functools.cache
    def score(turn: Orientation) -> float:
        return _fit(film, {name: turn.apply(mask) for name, mask in small.items()})

    turn = _choose(path, Reading(fitting, reading.presumed), masks, score)
    for other in _ALL:
        is_clear = other.shape(volume.shape) == pixels.shape and score(other) > _BEYOND_CHANCE
        if is_clear and score(other) > score(turn) + _MARGIN_OVER_HEADER:
            raise InputError(
                f"{path} fits its film only when turned or flipped against its header. {_ADVICE}"
            )
    return turn


def of_film(path: Path, volume: Volume, masks: Masks) -> Orientation:
    """Finds how a film is stored that exists only as a volume, with `masks` stored alike."""
    reading = read_header(volume, FilmGeometry())
    if ROWS_FIRST in reading.possible and reading.presumed == TOP_DOWN:
        reading = Reading(reading.possible)  # There is no picture whose shape would tell.
    plane, chest = similarity.shrink(volume.layers[0]), _typical_chest()
    alike = {turn: similarity.outline_correlation(turn.apply(plane), chest) for turn in _ALL}
    weight = _CHEST_WEIGHT if max(alike.values()) > _LIKE_A_CHEST else 0
    turn = _choose(path, reading, masks, lambda turn: weight * alike[turn])
    if (
        alike[turn] < _LIKE_A_CHEST
        and weight * (max(alike.values()) - alike[turn]) > _MARGIN_OVER_PRESUMED
    ):
        raise InputError(f"{path} is turned or upside down, if its header is right. {_ADVICE}")
    return turn


def _choose(
    path: Path, reading: Reading, masks: Masks, score: Callable[[Orientation], float]
) -> Orientation:
    """Picks the one possible orientation that neither the anatomy nor the scores rule out."""
    upright = [
        turn
        for turn in reading.possible
        if not turned_mask({name: turn.apply(mask) for name, mask in masks.items()})
    ]
    if not upright:
        raise InputError(
            f"{path} is turned or upside down, if its header is right. Check that its film is "
            f"upright. {_ADVICE}"
        )
    best = max(map(score, upright))
    if reading.presumed in upright and best < score(reading.presumed) + _MARGIN:
        return reading.presumed
    margins = {
        turn: _MARGIN_OVER_PRESUMED if turn == reading.presumed else _MARGIN for turn in upright
    }
    close = [turn for turn in upright if best < score(turn) + margins[turn]]
    if len(close) > 1:
        raise InputError(
            f"{path} does not say which way up it is, nor do its pixels. {_ADVICE} A label map is "
            "also settled by the volume that it was drawn on, if that lies beside the film."
        )
    return close[0]


def _look_alike(mask: np.ndarray, turns: Sequence[Orientation]) -> bool:
    """Tells whether it is all the same which of `turns` is right, as for an empty mask."""
    return all(np.array_equal(turn.apply(mask), turns[0].apply(mask)) for turn in turns[1:])


def _fit(film: np.ndarray, masks: Masks) -> float:
    """Scores how well `masks` lie on a film. Lesions count only if they fit beyond chance."""
    scores = {name: similarity.edge_agreement(film, mask) for name, mask in masks.items()}
    telling = [s for name, s in scores.items() if name in (*ANATOMY, *LUNGS) or s > _BEYOND_CHANCE]
    score = max(telling, default=0)
    if "heart" in masks:  # Little of its outline shows, but it lies low on the film.
        rows = masks["heart"].sum(1)
        score += _HEART_WEIGHT * np.average(np.linspace(-0.5, 0.5, len(rows)), weights=rows)
    return score


def _without_geometry(volume: Volume, film: FilmGeometry) -> Reading:
    """Lists what an array may be. If it is not square, the film's shape tells its axes apart."""
    possible = list(NAMED.values())
    if volume.writer == "dcm2niix":
        return Reading(possible, BOTTOM_UP)
    if volume.writer == "slicer":
        return Reading(possible, TOP_DOWN)
    if film.is_dicom or volume.shape[0] == volume.shape[1]:
        return Reading(possible)
    return Reading(possible, TOP_DOWN)


def _presumed_of_itk(volume: Volume, spacing: np.ndarray, film: FilmGeometry) -> Orientation | None:
    """Tells ITK's copy of a film from its copy of dcm2niix's volume, if the header allows that."""
    if volume.writer:
        return BOTTOM_UP if volume.writer == "dcm2niix" else TOP_DOWN
    if film.unplaced_spacing and np.allclose(spacing, film.unplaced_spacing, rtol=1e-3):
        return None
    return TOP_DOWN


def _by_directions(steps: np.ndarray, film: FilmGeometry) -> Orientation:
    """Lines up a slice's axes with the film's, or with the usual ones if it gives none like them.

    Usually rows run to the patient's left, and columns to the feet. ITK lays a picture with no
    place of its own in the axial plane, where columns run to the back.
    """
    directions = steps / np.linalg.norm(steps, axis=1, keepdims=True)
    planes = [[-_RIGHT, -_HEAD], [-_RIGHT, -_FRONT], [-_FRONT, -_HEAD]]
    cosines = max((directions @ np.transpose(axes) for axes in planes), key=np.linalg.norm)
    if film.axes is not None and (np.abs(directions @ film.axes.T).max(1) > 0.9).all():
        cosines = directions @ film.axes.T
    columns_first = abs(cosines[0, 0] * cosines[1, 1]) >= abs(cosines[0, 1] * cosines[1, 0])
    across, down = np.diag(cosines if columns_first else cosines[::-1])
    return Orientation(bool(columns_first), flip_rows=bool(down < 0), flip_columns=bool(across < 0))


@functools.cache
def _typical_chest() -> np.ndarray:
    from jcxr.data.phantoms.radiograph import make_phantom  # Few imports need it.

    return np.mean([make_phantom(seed, size=32).image for seed in range(4)], 0)
