"""Active shape models (Cootes et al., 1995), which move a mask's outline to the film's own edges.

Points are complex numbers, as in `outlines`. The search looks at the film at each of `SIZES` in
turn, up to the film's own.
"""

import collections
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from jcxr.data.case import Case, load_case, subsample
from jcxr.errors import InputError
from jcxr.imaging import outlines
from jcxr.imaging.geometry import resize
from jcxr.imaging.preprocessing import Preprocessing
from jcxr.imaging.structures import Masks
from jcxr.runtime.parallel import map_films

SIZES = (256, 512, 1024, 2048)

_LANDMARKS = 64
_BETWEEN = 8  # Points of an outline for each landmark.
_LEAST_FILMS, _MOST_FILMS = 10, 500
_AGREEMENT = 0.8  # The share of a structure's masks that must have the same number of pieces.
_VARIANCE = 0.99  # The share that the modes explain.
_LIMIT = 3  # Of each mode, in deviations.
_PROFILE = 28  # Its length, in pixels of the size that is searched.
_BREADTH = 5  # Likewise.
_REACH = 4  # How far a landmark looks in each direction, likewise.
_SHRINKAGE = 0.2  # Of each covariance, towards its mean variance.
_TRUST = 1 / 256  # How far the segmenter's outline is expected to be out, as a share of the side.
_SMOOTHING = 1 / 128  # Along that outline, likewise. It takes out the steps of a coarse grid.


class Shape(NamedTuple):
    """Of one piece of a structure, with L landmarks.

    Attributes:
        mean: (L,) points.
        modes: (M, L) ways in which they vary, orthogonal and one deviation long.
        profiles: (sizes, L, P), the mean slope of the grey levels across the outline.
        precisions: (sizes, L, P, P), the inverse of their covariance.
    """

    mean: np.ndarray
    modes: np.ndarray
    profiles: np.ndarray
    precisions: np.ndarray

    def is_sound(self) -> bool:
        marks, across = (_LANDMARKS,), (len(self.profiles), _LANDMARKS, _PROFILE)
        wanted = marks, (len(self.modes), *marks), across, (*across, _PROFILE)
        return tuple(x.shape for x in self) == wanted and all(np.isfinite(x).all() for x in self)

    def nearest(self, marks: np.ndarray) -> np.ndarray:
        """The likely shape, at any place, size and angle, that is closest to `marks`."""
        modes, posed = self.modes * _gain(self.mean, marks), _posed(self.mean, marks)
        amounts = (modes.conj() @ (marks - posed)).real / (np.abs(modes) ** 2).sum(1)
        return posed + amounts.clip(-_LIMIT, _LIMIT) @ modes

    def search(self, outline: np.ndarray, pictures: Sequence[np.ndarray]) -> np.ndarray:
        """Moves each landmark to where its profile fits, then keeps what the modes can do of that.

        The outline keeps whatever the modes cannot describe, so an unusual chest stays unusual.
        """
        step = np.abs(np.diff(outline)).mean()
        smooth = ndimage.gaussian_filter1d(outline, min(_SMOOTHING / step, _BETWEEN), mode="wrap")
        outline = _start_like(smooth, self.mean)
        first = marks = outline[::_BETWEEN]
        plain = self.nearest(first)
        for picture, mean, precision in zip(pictures, self.profiles, self.precisions, strict=False):
            gaps = profiles(picture, marks, _REACH) - mean[:, None]
            distances = ((gaps @ precision) * gaps).sum(-1)  # Mahalanobis's, squared.
            steps = np.arange(-_REACH, _REACH + 1) / len(picture)
            moves = (marks - first)[:, None] + outlines.normals(marks)[:, None] * steps
            # Neighbouring profiles overlap, so each is given half the say.
            cost = distances / 2 + np.abs(moves / _TRUST) ** 2
            weights = np.exp((cost.min(1, keepdims=True) - cost) / 2)
            move = (weights * moves).sum(1) / weights.sum(1)
            marks = first + self.nearest(plain + move) - self.nearest(plain)
        places = np.arange(len(outline))
        return outline + np.interp(places, places[::_BETWEEN], marks - first, period=len(places))


# For each structure, the shapes of its pieces from the picture's left.
Shapes = Mapping[str, Sequence[Shape]]


def refine(shapes: Shapes, masks: Masks, pixels: np.ndarray) -> dict[str, np.ndarray]:
    """Those of `masks` that have a shape and its number of pieces, redrawn on their own grid."""
    sizes = max(len(shape.profiles) for pieces in shapes.values() for shape in pieces)
    pictures, refined = _pictures(pixels, min(sizes, _sizes(max(pixels.shape)))), {}
    for name, pieces in shapes.items():
        if len(found := _trace(masks[name])) == len(pieces):
            moved = [shape.search(x, pictures) for shape, x in zip(pieces, found, strict=True)]
            refined[name] = outlines.fill(moved, pixels.shape)
    return refined


def learn_shapes(
    cases: Sequence[Case], names: Sequence[str], preprocessing: Preprocessing
) -> Shapes:
    """Shapes of those of `names` whose masks are alike enough. Films are read twice, not kept."""

    def read(case: Case) -> tuple[np.ndarray, Masks]:
        film, masks = load_case(case)
        assert film, "Data sets are listed from their images."
        region = preprocessing.region(film.pixels)
        return film.pixels[region], {name: masks[name][region] for name in masks.keys() & names}

    def trace(case: Case) -> tuple[int, dict[str, list[np.ndarray]]]:
        pixels, masks = read(case)
        return max(pixels.shape), {name: _trace(mask) for name, mask in masks.items()}

    cases = subsample(_MOST_FILMS, [c for c in cases if c.labelled & {*names}] or cases[:1])
    sides, traced = zip(*map_films(trace, cases, "Tracing"), strict=True)
    marks = {
        (name, piece): dict(zip(films, find_landmarks(list(films.values())), strict=True))
        for name in names
        for piece, films in enumerate(_pieces([film.get(name) for film in traced]))
    }
    if not marks:
        raise InputError(
            f"No shape model can be learned of {', '.join(names)}. It takes {_LEAST_FILMS} "
            "training masks of a structure, and most must have the same number of pieces."
        )

    def sample(index: int) -> dict[tuple[str, int], np.ndarray]:
        pictures = _pictures(read(cases[index])[0], _sizes(np.median(sides)))
        own = {key: films[index] for key, films in marks.items() if index in films}
        return {key: np.array([profiles(x, own[key], 0)[:, 0] for x in pictures]) for key in own}

    samples = list(map_films(sample, range(len(cases)), "Sampling"))
    shapes = collections.defaultdict(list)
    for key, films in marks.items():
        shapes[key[0]].append(fit(list(films.values()), [samples[index][key] for index in films]))
    return dict(shapes)


def find_landmarks(traced: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Evenly spaced points of each outline, starting where they best match the others'."""
    marks = [traced[0][::_BETWEEN]]
    for _ in range(3):
        mean = np.mean(marks, 0)
        marks = [_start_like(outline, mean)[::_BETWEEN] for outline in traced]
    return marks


def fit(marks: Sequence[np.ndarray], samples: Sequence[np.ndarray]) -> Shape:
    """The statistics of some films' landmarks (L,) and of their profiles (sizes, L, P)."""
    mean = np.mean(marks, 0)
    for _ in range(3):  # Procrustes's alignment.
        aligned = np.array([_posed(each, mean) for each in marks])
        mean = aligned.mean(0)
    _, lengths, directions = np.linalg.svd((aligned - mean).view(float), full_matrices=False)
    count = (np.cumsum(lengths**2) - lengths**2 < _VARIANCE * (lengths**2).sum()).sum()
    modes = (directions * lengths[:, None])[:count].view(complex) / np.sqrt(len(marks) - 1)
    typical = np.mean(samples, 0)
    gaps = np.moveaxis(samples - typical, 0, -1)
    covariance = gaps @ gaps.swapaxes(-1, -2) / (len(samples) - 1)
    spread = np.einsum("...ii", covariance)[..., None, None] / _PROFILE + 1e-6
    precisions = np.linalg.inv(covariance + _SHRINKAGE * (spread * np.eye(_PROFILE) - covariance))
    points = [x.astype(np.complex64) for x in (mean, modes)]
    return Shape._make(points + [x.astype(np.float32) for x in (typical, precisions)])


def profiles(picture: np.ndarray, marks: np.ndarray, reach: int) -> np.ndarray:
    """Slopes across the outline, each of total size 1, at each offset: (L, 2 reach + 1, P)."""
    along = np.arange(-_PROFILE // 2 - reach, _PROFILE // 2 + reach + 1)
    steps = along + 1j * (np.arange(_BREADTH) - _BREADTH // 2)[:, None, None]
    places = len(picture) * marks[:, None] + outlines.normals(marks)[:, None] * steps - (0.5 + 0.5j)
    greys = ndimage.map_coordinates(picture, [places.imag, places.real], order=1, mode="nearest")
    slopes = np.lib.stride_tricks.sliding_window_view(np.diff(greys.mean(0)), _PROFILE, axis=1)
    return slopes / (np.abs(slopes).sum(-1, keepdims=True) + 1e-3)


def _pieces(films: Sequence[list[np.ndarray] | None]) -> list[dict[int, np.ndarray]]:
    """For each piece, its outline by the index of the film. No pieces if the films disagree."""
    counts = collections.Counter(len(pieces) for pieces in films if pieces)
    for usual, count in counts.most_common(1):
        if count >= max(_LEAST_FILMS, _AGREEMENT * counts.total()):
            alike = {i: pieces for i, pieces in enumerate(films) if pieces and len(pieces) == usual}
            return [{i: pieces[n] for i, pieces in alike.items()} for n in range(usual)]
    return []


def _trace(mask: np.ndarray) -> list[np.ndarray]:
    return outlines.trace(mask, _LANDMARKS * _BETWEEN)


def _sizes(side: float) -> int:
    return max(sum(size <= side for size in SIZES), 1)


def _pictures(pixels: np.ndarray, count: int) -> list[np.ndarray]:
    return [resize(pixels, (size, size)) for size in SIZES[:count]]


def _gain(source: np.ndarray, target: np.ndarray) -> complex:
    """The scaling and turn that bring `source` closest to `target`."""
    centred = source - source.mean()
    return complex(np.vdot(centred, target) / np.vdot(centred, centred))


def _posed(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    return _gain(source, target) * (source - source.mean()) + target.mean()


def _start_like(outline: np.ndarray, marks: np.ndarray) -> np.ndarray:
    """`outline`, from the point at which its landmarks are most like `marks`."""
    places = np.arange(len(outline))
    choices = outline[(places[:, None] + places[::_BETWEEN]) % len(outline)]
    return np.roll(outline, -np.argmax((choices @ (marks - marks.mean()).conj()).real))
