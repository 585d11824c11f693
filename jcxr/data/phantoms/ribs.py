"""Lays a phantom's bones over a real film, to make a training pair for bone suppression."""

from collections.abc import Sequence

import numpy as np

from jcxr.data.phantoms.radiograph import make_phantom
from jcxr.imaging.contrast import stretch
from jcxr.imaging.geometry import reframe
from jcxr.imaging.morphology import bounding_box, full_box


def add_ribs(
    film: np.ndarray, lungs: np.ndarray, seed: Sequence[int]
) -> tuple[np.ndarray, np.ndarray]:
    """Adds a phantom's bones to a film, scaled and shifted to fit the film's lungs.

    Args:
        film: (size, size) grey levels.
        lungs: (size, size) bool, the mask of both lungs on `film`.
        seed: decides the phantom, and the contrast of its bones.

    Returns:
        The film with the added bones and the film without them, on one grey scale.
    """
    size = len(film)
    phantom = make_phantom(seed, size=size)
    phantom_rows, phantom_columns = bounding_box(
        phantom.masks["left_lung"] | phantom.masks["right_lung"]
    )
    rows, columns = bounding_box(lungs)
    phantom_box = (
        _aligned_extent(phantom_rows, rows, size),
        _aligned_extent(phantom_columns, columns, size),
    )
    bones = reframe(phantom.image - phantom.bone_free, phantom_box, full_box(film.shape), size)
    # Without clipping, a bright marker would leave the chest faint beside the bones.
    film = stretch(film, 0.5)
    with_bones = film + np.random.default_rng(seed).uniform(0.3, 0.8) * bones
    peak = with_bones.max()
    return with_bones / peak, film / peak


def _aligned_extent(phantom_lungs: slice, film_lungs: slice, size: int) -> slice:
    """Returns the phantom's extent along one axis of the film, once their lungs coincide."""
    scale = (film_lungs.stop - film_lungs.start) / (phantom_lungs.stop - phantom_lungs.start)
    start = film_lungs.start - scale * phantom_lungs.start
    return slice(start, start + scale * size)
