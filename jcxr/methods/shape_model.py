"""Moves a mask's outline to the film's own edges, with active shape models (Cootes et al., 1995).

Each connected component of a structure has a model of its own, in two parts:

- The point distribution model allows the landmarks x = T(mean + sum_m b_m mode_m), where T
  translates, scales and rotates, and each |b_m| is at most 3 standard deviations.
- The appearance model holds, for each landmark, the mean and covariance of its profile: the
  normalised derivatives of the grey levels along the outline's normal.

Points are complex numbers, as in `jcxr.imaging.outlines`, so one multiplication scales and rotates
them. The search runs from coarse to fine, on a pyramid of the film at each of `PYRAMID_SIZES` up
to the film's own size. In shapes of arrays, L counts landmarks, M modes, S levels of the pyramid
and P the values in a profile.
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

PYRAMID_SIZES = (256, 512, 1024, 2048)

_LANDMARKS = 64
_POINTS_PER_LANDMARK = 8  # An outline is traced with this many points for each landmark.
_MIN_FILMS = 10
_MAX_FILMS = 500
_MIN_AGREEMENT = 0.8  # The fraction of a structure's masks that must have one number of components.
_ALIGNMENT_ITERATIONS = 3
_EXPLAINED_VARIANCE = 0.99  # The fraction that the modes keep.
_MAX_MODE_STDS = 3
_SHRINKAGE = 0.2  # How far each covariance is moved towards its mean variance.

# In pixels of the pyramid's level that is searched.
_PROFILE_LENGTH = 28
_PROFILE_WIDTH = 5  # Grey levels are averaged over this many pixels along the outline.
_SEARCH_RADIUS = 4  # How far a landmark looks in each direction along its normal.

# As fractions of the film's side.
_PRIOR_STD = 1 / 256  # How far the segmenter's outline is expected to be out.
_SMOOTHING_SIGMA = 1 / 128  # Along that outline. It takes out the steps of a coarse grid.


class ShapeModel(NamedTuple):
    """Holds the active shape model of one connected component of a structure.

    Attributes:
        mean: (L,) complex64, the mean landmarks.
        modes: (M, L) complex64, their principal components, each one standard deviation long.
        profiles: (S, L, P) float32, the mean profile of each landmark at each level.
        precisions: (S, L, P, P) float32, the inverse of each profile's covariance.
    """

    mean: np.ndarray
    modes: np.ndarray
    profiles: np.ndarray
    precisions: np.ndarray

    def is_valid(self) -> bool:
        """Tells whether the arrays are finite and of the right shapes, as a file's may not be."""
        profiles_shape = (len(self.profiles), _LANDMARKS, _PROFILE_LENGTH)
        return (
            self.mean.shape == (_LANDMARKS,)
            and self.modes.shape == (len(self.modes), _LANDMARKS)
            and self.profiles.shape == profiles_shape
            and self.precisions.shape == (*profiles_shape, _PROFILE_LENGTH)
            and all(np.isfinite(array).all() for array in self)
        )

    def nearest(self, landmarks: np.ndarray) -> np.ndarray:
        """Returns the allowed shape (L,) nearest to `landmarks`, at any position, size and angle.

        With the model aligned to the given landmarks x:

            b_m = clip(Re<mode_m, x - mean> / |mode_m|^2, -3, 3)
            result = mean + sum_m b_m mode_m
        """
        mean = _align(self.mean, landmarks)
        modes = self.modes * _scale_and_rotation(self.mean, landmarks)
        weights = (modes.conj() @ (landmarks - mean)).real / (np.abs(modes) ** 2).sum(1)
        return mean + weights.clip(-_MAX_MODE_STDS, _MAX_MODE_STDS) @ modes

    def search(self, outline: np.ndarray, pyramid: Sequence[np.ndarray]) -> np.ndarray:
        """Moves an outline to where its profiles fit the film, as far as the modes allow.

        At each level, the landmarks x_0 of the given outline become

            x = x_0 + nearest(nearest(x_0) + dx) - nearest(nearest(x_0))

        where dx is the displacement that the profiles suggest. Unlike the classic search, this
        constrains the displacement and not the outline. The outline keeps whatever the modes
        cannot describe, so an unusual chest stays unusual.

        Args:
            outline: the segmenter's outline, with `_POINTS_PER_LANDMARK` points for each landmark.
            pyramid: the film at the first few of `PYRAMID_SIZES`.

        Returns:
            The moved outline, with as many points.
        """
        outline = _roll_to_match(_smooth(outline), self.mean)
        initial = outline[::_POINTS_PER_LANDMARK]
        projected = self.nearest(initial)
        landmarks = initial
        for level, image in enumerate(pyramid[: len(self.profiles)]):
            displacement = self._suggest_displacement(level, image, landmarks, initial)
            landmarks = initial + self.nearest(projected + displacement) - self.nearest(projected)

        indices = np.arange(len(outline))
        landmark_indices = indices[::_POINTS_PER_LANDMARK]
        moves = np.interp(indices, landmark_indices, landmarks - initial, period=len(outline))
        return outline + moves

    def _suggest_displacement(
        self, level: int, image: np.ndarray, landmarks: np.ndarray, initial: np.ndarray
    ) -> np.ndarray:
        """Returns how far each landmark should lie from `initial`, as (L,) complex numbers.

        Each landmark tries the positions along its normal. One with the profile g, at a
        displacement d from `initial`, has

            cost = (g - mean)^T precision (g - mean) / 2 + |d / prior std|^2

        The result is the mean of d, weighted by exp(-cost / 2). The squared Mahalanobis distance
        is halved because neighbouring profiles overlap.
        """
        profiles = _sample_profiles(image, landmarks, _SEARCH_RADIUS)
        residuals = profiles - self.profiles[level][:, None]
        mahalanobis = ((residuals @ self.precisions[level]) * residuals).sum(-1)
        offsets = np.arange(-_SEARCH_RADIUS, _SEARCH_RADIUS + 1) / len(image)
        normals = outlines.normals(landmarks)
        displacements = (landmarks - initial)[:, None] + normals[:, None] * offsets
        cost = mahalanobis / 2 + np.abs(displacements / _PRIOR_STD) ** 2
        weights = np.exp((cost.min(1, keepdims=True) - cost) / 2)
        return (weights * displacements).sum(1) / weights.sum(1)


# For each structure, the models of its connected components, from the picture's left.
ShapeModels = Mapping[str, Sequence[ShapeModel]]

_Component = tuple[str, int]  # A structure, and the index of one of its connected components.


def refine(shapes: ShapeModels, masks: Masks, pixels: np.ndarray) -> dict[str, np.ndarray]:
    """Redraws masks with their outlines moved to the film's edges.

    Args:
        shapes: from `learn_shapes`.
        masks: boolean masks on the grid of `pixels`, with one for each structure of `shapes`.
        pixels: the film, (H, W).

    Returns:
        New masks (H, W) of the structures of `shapes`. One whose mask has another number of
        connected components than it has models is left out.
    """
    learned_levels = max(len(model.profiles) for models in shapes.values() for model in models)
    pyramid = _pyramid(pixels, min(learned_levels, _count_levels(max(pixels.shape))))
    refined = {}
    for name, models in shapes.items():
        traced = _trace(masks[name])
        if len(traced) == len(models):
            moved = [
                model.search(outline, pyramid)
                for model, outline in zip(models, traced, strict=True)
            ]
            refined[name] = outlines.fill(moved, pixels.shape)
    return refined


def learn_shapes(
    cases: Sequence[Case], names: Sequence[str], preprocessing: Preprocessing
) -> ShapeModels:
    """Learns active shape models of the structures whose masks are alike enough.

    To save memory, films are read twice and not kept: once for landmarks, and once for profiles.

    Args:
        cases: the training cases, of which up to 500 are used.
        names: the structures to try. Each needs 10 masks with the same number of connected
            components, and those must be 80% of its masks that are not empty.
        preprocessing: gives the region of each film to learn from.

    Raises:
        InputError: if no structure can be learned.
    """
    labelled = [case for case in cases if case.labelled.intersection(names)]
    cases = subsample(_MAX_FILMS, labelled or cases[:1])

    def read_region(case: Case) -> tuple[np.ndarray, Masks]:
        film, masks = load_case(case)
        assert film, "Data sets are listed from their images."
        region = preprocessing.region(film.pixels)
        return film.pixels[region], {name: masks[name][region] for name in masks.keys() & names}

    def trace_masks(case: Case) -> tuple[int, dict[str, list[np.ndarray]]]:
        pixels, masks = read_region(case)
        return max(pixels.shape), {name: _trace(mask) for name, mask in masks.items()}

    sides, traced = zip(*map_films(trace_masks, cases, "Tracing"), strict=True)
    landmarks = _landmarks_by_component(traced, names)
    if not landmarks:
        raise InputError(
            f"No shape model can be learned of {', '.join(names)}. It takes {_MIN_FILMS} "
            "training masks of a structure, and most must have the same number of pieces."
        )
    levels = _count_levels(np.median(sides))

    def sample_film(index: int) -> dict[_Component, np.ndarray]:
        pixels, _ = read_region(cases[index])
        pyramid = _pyramid(pixels, levels)
        return {
            component: _profiles_at_each_level(pyramid, by_film[index])
            for component, by_film in landmarks.items()
            if index in by_film
        }

    sampled = list(map_films(sample_film, range(len(cases)), "Sampling"))
    shapes = collections.defaultdict(list)
    for component, by_film in landmarks.items():
        name, _ = component
        profiles = [sampled[index][component] for index in by_film]
        shapes[name].append(fit(list(by_film.values()), profiles))
    return dict(shapes)


def fit(landmarks: Sequence[np.ndarray], samples: Sequence[np.ndarray]) -> ShapeModel:
    """Fits the model of one connected component to its training films.

    For each film, `landmarks` holds the points (L,) and `samples` their profiles (S, L, P).
    """
    mean, modes = _fit_point_distribution(landmarks)
    profiles, precisions = _fit_appearance(samples)
    return ShapeModel(
        mean=mean.astype(np.complex64),
        modes=modes.astype(np.complex64),
        profiles=profiles.astype(np.float32),
        precisions=precisions.astype(np.float32),
    )


def _fit_point_distribution(landmarks: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Returns the mean (L,) and modes (M, L), by Procrustes alignment and principal components."""
    mean = np.mean(landmarks, 0)
    for _ in range(_ALIGNMENT_ITERATIONS):
        aligned = np.array([_align(points, mean) for points in landmarks])
        mean = aligned.mean(0)

    residuals = (aligned - mean).view(float)  # (films, 2 L), with x and y side by side.
    _, singular_values, directions = np.linalg.svd(residuals, full_matrices=False)
    variances = singular_values**2
    explained_by_earlier = np.cumsum(variances) - variances
    count = (explained_by_earlier < _EXPLAINED_VARIANCE * variances.sum()).sum()
    modes = (directions * singular_values[:, None])[:count].view(complex)
    return mean, modes / np.sqrt(len(landmarks) - 1)


def _fit_appearance(profiles: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Returns the mean (S, L, P) and the precision (S, L, P, P) of the films' profiles.

    The covariance C is shrunk first, so that few films still give a stable inverse:

        precision = inverse(C + shrinkage * (trace(C) / P * I - C))
    """
    mean = np.mean(profiles, 0)
    residuals = np.moveaxis(profiles - mean, 0, -1)  # (S, L, P, films)
    covariance = residuals @ residuals.swapaxes(-1, -2) / (len(profiles) - 1)
    mean_variance = np.einsum("...ii", covariance)[..., None, None] / _PROFILE_LENGTH + 1e-6
    isotropic = mean_variance * np.eye(_PROFILE_LENGTH)
    return mean, np.linalg.inv(covariance + _SHRINKAGE * (isotropic - covariance))


def _landmarks_by_component(
    traced: Sequence[Mapping[str, list[np.ndarray]]], names: Sequence[str]
) -> dict[_Component, dict[int, np.ndarray]]:
    """Places landmarks on each connected component of the structures that can be learned.

    Args:
        traced: for each film, the outlines of each structure that it labels.
        names: the structures to try.

    Returns:
        For each component, its landmarks (L,) by the index of the film.
    """
    landmarks = {}
    for name in names:
        by_film = _with_usual_count([film.get(name, []) for film in traced])
        for index, outline_of_each_film in enumerate(zip(*by_film.values(), strict=True)):
            placed = _place_landmarks(outline_of_each_film)
            landmarks[name, index] = dict(zip(by_film, placed, strict=True))
    return landmarks


def _with_usual_count(films: Sequence[list[np.ndarray]]) -> dict[int, list[np.ndarray]]:
    """Keeps the films with the commonest number of outlines, by index, or none if too few agree."""
    counts = collections.Counter(len(traced) for traced in films if traced)
    if not counts:
        return {}
    usual_count, agreeing = counts.most_common(1)[0]
    if agreeing < max(_MIN_FILMS, _MIN_AGREEMENT * counts.total()):
        return {}
    return {index: traced for index, traced in enumerate(films) if len(traced) == usual_count}


def _place_landmarks(traced: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Returns evenly spaced points of each outline, starting where they best match the others'."""
    landmarks = [traced[0][::_POINTS_PER_LANDMARK]]
    for _ in range(_ALIGNMENT_ITERATIONS):
        mean = np.mean(landmarks, 0)
        landmarks = [_roll_to_match(outline, mean)[::_POINTS_PER_LANDMARK] for outline in traced]
    return landmarks


def _sample_profiles(image: np.ndarray, landmarks: np.ndarray, search_radius: int) -> np.ndarray:
    """Samples the derivatives of the grey levels along each landmark's normal.

    Args:
        image: one square level of the pyramid.
        landmarks: (L,).
        search_radius: profiles are centred on each pixel up to this far from the landmark.

    Returns:
        (L, 2 * search_radius + 1, P). The absolute values of each profile sum to about 1.
    """
    along_normal = np.arange(
        -_PROFILE_LENGTH // 2 - search_radius, _PROFILE_LENGTH // 2 + search_radius + 1
    )
    along_outline = np.arange(_PROFILE_WIDTH) - _PROFILE_WIDTH // 2
    grid = along_normal + 1j * along_outline[:, None, None]
    offsets = outlines.normals(landmarks)[:, None] * grid  # (width, L, length)
    # SciPy puts the origin at the first pixel's centre, and outlines put it at its corner.
    points = len(image) * landmarks[:, None] + offsets - (0.5 + 0.5j)
    greys = ndimage.map_coordinates(image, [points.imag, points.real], order=1, mode="nearest")
    derivatives = np.diff(greys.mean(0))
    profiles = np.lib.stride_tricks.sliding_window_view(derivatives, _PROFILE_LENGTH, axis=1)
    return profiles / (np.abs(profiles).sum(-1, keepdims=True) + 1e-3)


def _profiles_at_each_level(pyramid: Sequence[np.ndarray], landmarks: np.ndarray) -> np.ndarray:
    """Returns the profiles (S, L, P) that are centred on the landmarks themselves."""
    return np.array([_sample_profiles(image, landmarks, 0)[:, 0] for image in pyramid])


def _count_levels(side: float) -> int:
    """Counts the levels of the pyramid that a film of `side` pixels fills, which is at least 1."""
    return max(sum(size <= side for size in PYRAMID_SIZES), 1)


def _pyramid(pixels: np.ndarray, levels: int) -> list[np.ndarray]:
    return [resize(pixels, (size, size)) for size in PYRAMID_SIZES[:levels]]


def _trace(mask: np.ndarray) -> list[np.ndarray]:
    return outlines.trace(mask, _LANDMARKS * _POINTS_PER_LANDMARK)


def _smooth(outline: np.ndarray) -> np.ndarray:
    """Smooths an outline along its length, over no more than the distance between landmarks."""
    spacing = np.abs(np.diff(outline)).mean()
    sigma_in_points = min(_SMOOTHING_SIGMA / spacing, _POINTS_PER_LANDMARK)
    return ndimage.gaussian_filter1d(outline, sigma_in_points, mode="wrap")


def _scale_and_rotation(source: np.ndarray, target: np.ndarray) -> complex:
    """Returns the complex factor that brings the centred `source` nearest to `target`.

    By least squares it is <s, target> / <s, s>, where s = source - mean(source).
    """
    centred = source - source.mean()
    return complex(np.vdot(centred, target) / np.vdot(centred, centred))


def _align(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Translates, scales and rotates the points of `source` to lie nearest to `target`."""
    return _scale_and_rotation(source, target) * (source - source.mean()) + target.mean()


def _roll_to_match(outline: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
    """Rolls an outline to start at the point from which its landmarks best match `landmarks`."""
    indices = np.arange(len(outline))
    candidate_indices = (indices[:, None] + indices[::_POINTS_PER_LANDMARK]) % len(outline)
    candidates = outline[candidate_indices]  # (starting point, L)
    correlations = (candidates @ (landmarks - landmarks.mean()).conj()).real
    return np.roll(outline, -np.argmax(correlations))
