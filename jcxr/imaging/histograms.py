"""Thresholds and clusters of whole grey levels, found from their histogram alone."""

import numpy as np

_MOST_ROUNDS = 300
_SETTLED = 0.05  # In grey levels.


def fuzzy_c_means(counts: np.ndarray, clusters: int) -> np.ndarray:
    """Bezdek's centres, with a fuzziness of 2, from darkest to brightest.

    Pixels of one level have one membership, so each level stands for its count of them.
    """
    (levels,) = np.nonzero(counts)
    centres = np.linspace(levels[0], levels[-1], clusters)
    for _ in range(_MOST_ROUNDS):
        closeness = 1 / (np.square(levels - centres[:, None]) + 1e-9)
        weights = np.square(closeness / closeness.sum(0)) * counts[levels]
        centres, before = (weights * levels).sum(1) / weights.sum(1), centres
        if np.abs(centres - before).max() < _SETTLED:
            break
    return np.sort(centres)


def fuzzy_clusters(levels: np.ndarray, clusters: int) -> np.ndarray:
    """The cluster, from 0 for the darkest, in which each pixel has its highest membership."""
    centres = fuzzy_c_means(counts := np.bincount(levels.ravel()), clusters)
    table = np.searchsorted((centres[1:] + centres[:-1]) / 2, np.arange(len(counts)))
    return table.astype(np.uint8).take(levels)


def last_peak(values: np.ndarray) -> int | None:
    """The highest whole value above the commonest whose count peaks at 3 to 8 times the mean."""
    levels = np.rint(values).astype(np.intp).ravel()
    counts = np.bincount(levels - (least := levels.min()))
    peaks = np.flatnonzero((counts[1:-1] > counts[:-2]) & (counts[1:-1] > counts[2:])) + 1
    heights = counts[peaks] / counts.mean()
    peaks = peaks[(peaks > counts.argmax()) & (heights >= 3) & (heights <= 8)]
    return int(peaks[-1] + least) if peaks.size else None
