"""Finds a film's plain borders: padding, frames and shutters, in any shade.

A line is a row or a column. Each is judged from a fixed number of evenly spaced samples.
"""

import numpy as np

from jcxr.imaging.morphology import Box, full_box

_SAMPLES = 64  # Along each line.
_MIN_ALIKE = 58  # Samples that agree in a plain line, which leaves room for a marker or some words.
_TOLERANCE = 0.015  # As a fraction of the grey range in the middle of the picture.
_NOISE_RANGE_IN_STEPS = 7  # Pure noise spreads over about half this many of its median steps.
_MAX_NOISE_RANGE = 0.08  # As a fraction of the whole grey range.
_MIN_RUN = 3  # Consecutive lines that must vary. Noise makes a single stray line look varied.
_MAX_NESTED_BORDERS = 4
_MIN_SIDE = 16  # No side is trimmed to fewer pixels.
_BLOCK_LINES = 48  # Lines judged at once.


def inside_borders(pixels: np.ndarray) -> Box:
    """Returns the box of `pixels` (H, W) that leaves out the plain rows and columns at its edges.

    One border may lie within another. A picture that is tiny, or plain throughout, stays whole.
    """
    if min(pixels.shape) < _MIN_SIDE:
        return full_box(pixels.shape)
    top = left = 0
    inner = pixels
    for _ in range(_MAX_NESTED_BORDERS):
        tolerance, max_noise = _tolerances(inner)
        rows = _varied_span(inner, tolerance, max_noise)
        columns = _varied_span(inner.T, tolerance, max_noise)
        trimmed = inner[rows, columns]
        if min(trimmed.shape) < _MIN_SIDE or trimmed.shape == inner.shape:
            break
        top += rows.start
        left += columns.start
        inner = trimmed
    return slice(top, top + inner.shape[0]), slice(left, left + inner.shape[1])


def central_region(pixels: np.ndarray) -> np.ndarray:
    """Returns the middle half of the rows and columns, where a film shows lungs and heart."""
    height, width = pixels.shape
    return pixels[height // 4 : height - height // 4, width // 4 : width - width // 4]


def _sample_indices(length: int) -> np.ndarray:
    return ((np.arange(_SAMPLES) + 0.5) * length / _SAMPLES).astype(int)


def _tolerances(pixels: np.ndarray) -> tuple[float, float]:
    """Returns the grey range allowed to any plain line, and the most allowed to a noisy one."""
    columns = _sample_indices(pixels.shape[1])
    central_columns = np.unique(columns[_SAMPLES // 4 : -_SAMPLES // 4])
    margin = len(pixels) // 4
    central_range = np.ptp(pixels[margin : len(pixels) - margin, central_columns])
    whole_range = np.ptp(pixels[:, np.unique(columns)])
    return _TOLERANCE * central_range, _MAX_NOISE_RANGE * whole_range


def _varied_span(lines: np.ndarray, tolerance: float, max_noise: float) -> slice:
    """Returns the span from the first run of varied lines to the last, or an empty one."""
    start = _first_varied(lines, tolerance, max_noise)
    if start is None:
        return slice(0, 0)
    return slice(start, len(lines) - (_first_varied(lines[::-1], tolerance, max_noise) or 0))


def _first_varied(lines: np.ndarray, tolerance: float, max_noise: float) -> int | None:
    """Finds where the first run of varied lines starts, and judges few of the lines after it."""
    for start in range(0, len(lines) - _MIN_RUN + 1, _BLOCK_LINES):
        is_varied = _is_varied(
            lines[start : start + _BLOCK_LINES + _MIN_RUN - 1], tolerance, max_noise
        )
        is_run = np.convolve(is_varied, np.ones(_MIN_RUN, np.uint8), "valid") == _MIN_RUN
        if is_run.any():
            return start + int(is_run.argmax())
    return None


def _is_varied(lines: np.ndarray, tolerance: float, max_noise: float) -> np.ndarray:
    """Tells for each of `lines` (N, length) whether it varies more than a plain line does.

    A noisy line is plain if it varies no more along its length than between neighbouring pixels.
    """
    indices = _sample_indices(lines.shape[1])
    samples = lines[:, indices]
    steps = np.sort(np.abs(samples - lines[:, indices - 1]), axis=1)
    median_step = steps[:, _SAMPLES // 2]
    noise_range = np.minimum(_NOISE_RANGE_IN_STEPS * median_step, max_noise)
    allowed_range = np.maximum(noise_range, tolerance)

    # The narrowest range of greys that holds `_MIN_ALIKE` of the samples.
    ordered = np.sort(samples, axis=1)
    narrowest_range = (ordered[:, _MIN_ALIKE - 1 :] - ordered[:, : 1 - _MIN_ALIKE]).min(1)
    return narrowest_range > allowed_range
