"""A phantom's bones, laid over a real film."""

from collections.abc import Sequence

import numpy as np

from jcxr.data.phantoms.radiograph import make_phantom
from jcxr.imaging.contrast import stretch
from jcxr.imaging.geometry import reframe
from jcxr.imaging.morphology import bounding_box, full_box


def add_ribs(
    film: np.ndarray, lungs: np.ndarray, seed: Sequence[int]
) -> tuple[np.ndarray, np.ndarray]:
    """A square `film` with bones that are fitted to its `lungs`, and without, on one grey scale."""
    phantom = make_phantom(seed, size=len(film))
    theirs = bounding_box(phantom.masks["left_lung"] | phantom.masks["right_lung"])
    spans = []
    for model, own in zip(theirs, bounding_box(lungs), strict=True):
        scale = (own.stop - own.start) / (model.stop - model.start)
        start = own.start - scale * model.start
        spans.append(slice(start, start + scale * len(film)))
    layer = phantom.image - phantom.bone_free
    bones = reframe(layer, (spans[0], spans[1]), full_box(film.shape), len(film))
    film = stretch(film, 0.5)  # Or a bright marker would leave the chest faint beside the bones.
    ribbed = film + np.random.default_rng(seed).uniform(0.3, 0.8) * bones
    return ribbed / ribbed.max(), film / ribbed.max()
