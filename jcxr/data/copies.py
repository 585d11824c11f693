"""Finds copies of a picture by their thumbnails, even if they were resized or compressed again."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.spatial import KDTree

from jcxr.data.fingerprints import THUMBNAIL_SIZE

_MAX_COPY_DISTANCE = 0.025  # The Euclidean distance between thumbnails; see docs/patients.md.


class ThumbnailIndex:
    """Holds the thumbnails of some `Fingerprint`s, to be searched for copies of another."""

    def __init__(self, thumbnails: Sequence[np.ndarray]) -> None:
        self._thumbnails = np.reshape(thumbnails, (-1, THUMBNAIL_SIZE**2))
        self._tree = KDTree(_block_sums(self._thumbnails))

    def copies_of(self, thumbnail: np.ndarray) -> np.ndarray:
        """Returns the indices of the thumbnails that show the same picture as `thumbnail`."""
        query = _block_sums(thumbnail)[0]
        candidates = np.array(self._tree.query_ball_point(query, _MAX_COPY_DISTANCE), int)
        distances = np.linalg.norm(self._thumbnails[candidates].astype(float) - thumbnail, axis=1)
        return candidates[distances <= _MAX_COPY_DISTANCE]


def find_copies(thumbnails: Mapping[str, np.ndarray]) -> dict[str, str]:
    """Maps each id of `thumbnails` to the first id with the same picture, which may be itself."""
    ids = list(thumbnails)
    index = ThumbnailIndex(list(thumbnails.values()))
    originals: dict[str, str] = {}
    for film_id, thumbnail in thumbnails.items():
        if film_id not in originals:
            for position in index.copies_of(thumbnail):
                originals.setdefault(ids[position], film_id)
    return originals


def _block_sums(thumbnails: np.ndarray) -> np.ndarray:
    """Reduces each thumbnail to the sums of 4x4 blocks, as (N, 16), for the k-d tree to search.

    The sums are scaled so that no distance grows, and so the tree misses no pair.
    """
    side = THUMBNAIL_SIZE // 4
    blocks = thumbnails.reshape(-1, 4, side, 4, side).sum((2, 4), dtype=float)
    return blocks.reshape(-1, 16) / side
