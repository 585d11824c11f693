"""Works out from its pixels which way up a NIfTI or NRRD file is stored, or refuses the file.

The anatomy and the film's edges choose among the candidates that `orientation` finds in a header.
"""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from jcxr.data.importers.orientation import (
    ALL_ORIENTATIONS,
    ROWS_FIRST,
    TOP_DOWN,
    FilmGeometry,
    OrientationCandidates,
    SliceOrientation,
    candidates_from_header,
)
from jcxr.errors import InputError
from jcxr.imaging import similarity
from jcxr.imaging.structures import ANATOMY, Masks
from jcxr.imaging.upright import LUNGS, find_turned_mask
from jcxr.io.volume import Volume

_ADVICE = "Give --orientation top-down (ITK), bottom-up (dcm2niix), rows-first (NumPy) or header."

# Scores are in the units of `similarity.edge_agreement`.
_SIGNIFICANT_SCORE = 7  # No misplaced mask reaches this.
_MARGIN = 2  # By which one orientation must beat another, to rule it out or cast doubt on it.
_MARGIN_OVER_PRESUMED = 4  # By which one must beat the presumed orientation, to rule that out.
_MARGIN_OVER_HEADER = 5  # By which any orientation must beat the chosen one, to refuse the file.
_MIN_TWIN_CORRELATION = 0.8  # Between a film and its twin, whose window may differ.
_UPRIGHT_CHEST_CORRELATION = 0.66  # No turned film reaches this correlation with a phantom.
_CHEST_WEIGHT = 12  # Turns that correlation into a score.
_HEART_WEIGHT = 10  # Turns the heart's position, as a fraction of the film's height, into a score.


def infer_twin_orientation(path: Path, twin: Volume, pixels: np.ndarray) -> SliceOrientation:
    """Finds how a volume copy of a film is stored, by correlating it with the film.

    Args:
        path: the file that `twin` was read from, for messages.
        twin: the copy, as it is stored.
        pixels: (H, W), the film itself.

    Raises:
        InputError: if the copy shows another picture, whichever way it is turned.
    """
    stored = similarity.shrink(twin.layers[0])
    film = similarity.shrink(pixels)
    scores = {
        orientation: abs(similarity.correlation(orientation.apply(stored), film))
        for orientation in ALL_ORIENTATIONS
        if orientation.picture_shape(twin.shape) == pixels.shape
    }
    best_score = max(scores.values(), default=0)
    if not best_score >= _MIN_TWIN_CORRELATION:  # NaN is refused too.
        raise InputError(f"{path} has the film's name, but another picture. Move it away.")
    # A film that is its own mirror image fits both ways, and no converter mirrors one.
    best = [orientation for orientation, score in scores.items() if score > best_score - 1e-5]
    return min(best, key=lambda orientation: orientation.flip_columns)


def infer_mask_orientation(
    path: Path, candidates: OrientationCandidates, volume: Volume, masks: Masks, pixels: np.ndarray
) -> SliceOrientation:
    """Finds how a label map is stored, from its anatomy and from how it fits its film's edges.

    Args:
        path: the file that `volume` was read from, for messages.
        candidates: the orientations that its header and its film's twin allow.
        volume: the label map.
        masks: its masks by structure, as they are stored.
        pixels: (H, W), its film.

    Raises:
        InputError: if the pixels contradict the header, or leave several orientations open.
    """

    def has_film_shape(orientation: SliceOrientation) -> bool:
        return orientation.picture_shape(volume.shape) == pixels.shape

    possible = [orientation for orientation in candidates.possible if has_film_shape(orientation)]
    if not possible and volume.shape in (pixels.shape, pixels.shape[::-1]):
        raise InputError(f"{path} is on its side, if its header is right. {_ADVICE}")
    if not possible:
        return candidates.presumed or TOP_DOWN  # The caller refuses it for its size.
    if len(possible) > 1 and all(_is_invariant(mask, possible) for mask in masks.values()):
        return possible[0]
    small_film = similarity.shrink(pixels)
    small_masks = {name: similarity.shrink(mask) for name, mask in masks.items() if mask.any()}

    @functools.cache
    def score(orientation: SliceOrientation) -> float:
        return _fit_score(small_film, _oriented(small_masks, orientation))

    chosen = _choose(path, OrientationCandidates(possible, candidates.presumed), masks, score)
    for other in filter(has_film_shape, ALL_ORIENTATIONS):
        is_significant = score(other) > _SIGNIFICANT_SCORE
        if is_significant and score(other) > score(chosen) + _MARGIN_OVER_HEADER:
            raise InputError(
                f"{path} fits its film only when turned or flipped against its header. {_ADVICE}"
            )
    return chosen


def infer_film_orientation(path: Path, volume: Volume, masks: Masks) -> SliceOrientation:
    """Finds how a film that exists only as a volume is stored, by comparing it with a phantom.

    Args:
        path: the file that `volume` was read from, for messages.
        volume: the film.
        masks: any masks by structure that are stored as the film is.

    Raises:
        InputError: if the pixels contradict the header, or leave several orientations open.
    """
    candidates = candidates_from_header(volume, FilmGeometry())
    if ROWS_FIRST in candidates.possible and candidates.presumed == TOP_DOWN:
        # There is no picture whose shape would tell rows from columns, so nothing is presumed.
        candidates = OrientationCandidates(candidates.possible)
    stored = similarity.shrink(volume.layers[0])
    template = _chest_template()
    correlations = {
        orientation: similarity.band_pass_correlation(orientation.apply(stored), template)
        for orientation in ALL_ORIENTATIONS
    }
    best_correlation = max(correlations.values())
    weight = _CHEST_WEIGHT if best_correlation > _UPRIGHT_CHEST_CORRELATION else 0
    chosen = _choose(path, candidates, masks, lambda each: weight * correlations[each])
    shortfall = weight * (best_correlation - correlations[chosen])
    if correlations[chosen] < _UPRIGHT_CHEST_CORRELATION and shortfall > _MARGIN_OVER_PRESUMED:
        raise InputError(f"{path} is turned or upside down, if its header is right. {_ADVICE}")
    return chosen


def _choose(
    path: Path,
    candidates: OrientationCandidates,
    masks: Masks,
    score: Callable[[SliceOrientation], float],
) -> SliceOrientation:
    """Picks the one possible orientation that neither the anatomy nor the scores rule out."""
    upright = [
        orientation
        for orientation in candidates.possible
        if not find_turned_mask(_oriented(masks, orientation))
    ]
    if not upright:
        raise InputError(
            f"{path} is turned or upside down, if its header is right. Check that its film is "
            f"upright. {_ADVICE}"
        )
    best_score = max(map(score, upright))
    if candidates.presumed in upright and best_score < score(candidates.presumed) + _MARGIN:
        return candidates.presumed
    remaining = []
    for orientation in upright:
        margin = _MARGIN_OVER_PRESUMED if orientation == candidates.presumed else _MARGIN
        if best_score < score(orientation) + margin:
            remaining.append(orientation)
    if len(remaining) > 1:
        raise InputError(
            f"{path} does not say which way up it is, nor do its pixels. {_ADVICE} A label map is "
            "also settled by the volume that it was drawn on, if that lies beside the film."
        )
    return remaining[0]


def _oriented(masks: Masks, orientation: SliceOrientation) -> Masks:
    return {name: orientation.apply(mask) for name, mask in masks.items()}


def _is_invariant(mask: np.ndarray, orientations: Sequence[SliceOrientation]) -> bool:
    """Tells whether all of `orientations` make the same picture of `mask`, as of an empty one."""
    first = orientations[0].apply(mask)
    return all(np.array_equal(other.apply(mask), first) for other in orientations[1:])


def _fit_score(film: np.ndarray, masks: Masks) -> float:
    """Scores how well `masks` lie on a film. A lesion counts only if its score is significant."""
    informative_scores = []
    for name, mask in masks.items():
        agreement = similarity.edge_agreement(film, mask)
        if name in (*ANATOMY, *LUNGS) or agreement > _SIGNIFICANT_SCORE:
            informative_scores.append(agreement)
    score = max(informative_scores, default=0)
    if "heart" in masks:  # Little of its outline shows, but it lies low on the film.
        row_areas = masks["heart"].sum(1)
        below_centre = np.average(np.linspace(-0.5, 0.5, len(row_areas)), weights=row_areas)
        score += _HEART_WEIGHT * below_centre
    return score


@functools.cache
def _chest_template() -> np.ndarray:
    """Returns the mean of a few phantoms (32, 32), as a typical upright chest."""
    from jcxr.data.phantoms.radiograph import make_phantom  # Few imports need it.

    return np.mean([make_phantom(seed, size=32).image for seed in range(4)], 0)
