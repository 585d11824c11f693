"""Finds copies of a picture by their thumbnails, even if they were resized or compressed again."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.spatial import KDTree

from jcxr.data.survey import THUMBNAIL

_SAME_PICTURE = 0.025  # The distance between thumbnails; see docs/data.md.


class ThumbnailIndex:
    """Thumbnails, as `Identity` has them, to be searched for copies of another."""

    def __init__(self, thumbnails: Sequence[np.ndarray]) -> None:
        self._thumbnails = np.reshape(thumbnails, (-1, THUMBNAIL**2))
        self._tree = KDTree(_coarse(self._thumbnails))

    def copies_of(self, thumbnail: np.ndarray) -> np.ndarray:
        """Returns the indices of those that show the same picture."""
        near = np.array(self._tree.query_ball_point(_coarse(thumbnail)[0], _SAME_PICTURE), int)
        gaps = np.linalg.norm(self._thumbnails[near].astype(float) - thumbnail, axis=1)
        return near[gaps <= _SAME_PICTURE]


def find_copies(thumbnails: Mapping[str, np.ndarray]) -> dict[str, str]:
    """Maps each id to the first id with the same picture."""
    ids, index = list(thumbnails), ThumbnailIndex(list(thumbnails.values()))
    first: dict[str, str] = {}
    for name, thumbnail in thumbnails.items():
        if name not in first:
            for other in index.copies_of(thumbnail):
                first.setdefault(ids[other], name)
    return first


def _coarse(thumbnails: np.ndarray) -> np.ndarray:
    """Sums blocks, scaled so that no distance grows and the tree misses no pair."""
    side = THUMBNAIL // 4
    blocks = thumbnails.reshape(-1, 4, side, 4, side).sum((2, 4), dtype=float)
    return blocks.reshape(-1, 16) / side
