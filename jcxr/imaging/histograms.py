"""Finds thresholds and clusters of integer grey levels from their histogram alone."""

import numpy as np

_MAX_ITERATIONS = 300
_TOLERANCE = 0.05  # Fuzzy c-means stops once every centre moves by fewer grey levels.
_MIN_PEAK = 3  # As a multiple of the histogram's mean count.
_MAX_PEAK = 8


def fuzzy_c_means(counts: np.ndarray, clusters: int) -> np.ndarray:
    """Returns the centres that Bezdek's fuzzy c-means finds in a histogram, with a fuzziness of 2.

    From evenly spaced centres c_k, it alternates between memberships and centres:

        u_kg = (g - c_k)^-2 / sum_j (g - c_j)^-2
        c_k = sum_g n_g u_kg^2 g / sum_g n_g u_kg^2

    All n_g pixels of a grey level g have the same memberships, so this equals clustering every
    pixel.

    Args:
        counts: n_g, the number of pixels at each grey level from 0.
        clusters: the number of centres.

    Returns:
        The centres in grey levels, from darkest to brightest.
    """
    (levels,) = np.nonzero(counts)
    centres = np.linspace(levels[0], levels[-1], clusters)
    for _ in range(_MAX_ITERATIONS):
        closeness = 1 / (np.square(levels - centres[:, None]) + 1e-9)
        memberships = closeness / closeness.sum(0)
        weights = np.square(memberships) * counts[levels]
        previous = centres
        centres = (weights * levels).sum(1) / weights.sum(1)
        if np.abs(centres - previous).max() < _TOLERANCE:
            break
    return np.sort(centres)


def fuzzy_clusters(levels: np.ndarray, clusters: int) -> np.ndarray:
    """Labels each pixel with the fuzzy c-means cluster in which its membership is highest.

    Args:
        levels: non-negative integer grey levels, of any shape.
        clusters: the number of clusters.

    Returns:
        uint8 labels of the same shape, from 0 for the darkest cluster.
    """
    counts = np.bincount(levels.ravel())
    centres = fuzzy_c_means(counts, clusters)
    boundaries = (centres[1:] + centres[:-1]) / 2  # The nearest centre has the highest membership.
    label_of_level = np.searchsorted(boundaries, np.arange(len(counts)))
    return label_of_level.astype(np.uint8).take(levels)


def last_peak(values: np.ndarray) -> int | None:
    """Returns the value at the last histogram peak of moderate height, or None if there is none.

    This is the automatic threshold of the paper in docs/unsupervised.md. The histogram has a bin
    for each integer. A peak counts if it lies after the fullest bin, and holds 3 to 8 times the
    mean count.
    """
    levels = np.rint(values).astype(np.intp).ravel()
    lowest = levels.min()
    counts = np.bincount(levels - lowest)
    is_peak = (counts[1:-1] > counts[:-2]) & (counts[1:-1] > counts[2:])
    peaks = np.flatnonzero(is_peak) + 1
    heights = counts[peaks] / counts.mean()
    peaks = peaks[(peaks > counts.argmax()) & (heights >= _MIN_PEAK) & (heights <= _MAX_PEAK)]
    return int(peaks[-1] + lowest) if peaks.size else None
