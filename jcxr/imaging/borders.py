"""Plain borders: padding, frames and shutters, in any shade."""

import numpy as np

from jcxr.imaging.morphology import Box, full_box

_SAMPLES = 64  # Along each row or column.
_ALIKE = 58  # Of them, which leaves room for a marker or a few words.
_TOLERANCE = 0.015  # As a share of the grey range in the middle of the picture.
_GRAIN = 7  # Pure noise spreads over about half this many of its median steps.
_MOST_GRAIN = 0.08  # As a share of the whole grey range.
_RUN = 3
_LEAST_SIDE = 16
_BLOCK = 4096  # Lines judged at once. A thin picture's samples outnumber its pixels.


def inside_borders(pixels: np.ndarray) -> Box:
    """What is left of `pixels` (H, W) without the plain rows and columns at its edges."""
    if min(pixels.shape) < _LEAST_SIDE:
        return full_box(pixels.shape)
    top, left, inner = 0, 0, pixels
    for _ in range(4):  # One border may lie within another.
        limits = _limits(inner)
        (a, b), (c, d) = (_varied(lines, *limits) for lines in (inner, inner.T))
        if min(b - a, d - c) < _LEAST_SIDE or (b - a, d - c) == inner.shape:
            break
        top, left, inner = top + a, left + c, inner[a:b, c:d]
    return slice(top, top + inner.shape[0]), slice(left, left + inner.shape[1])


def middle(pixels: np.ndarray) -> np.ndarray:
    """The middle half of the rows and of the columns, where a film shows lungs and heart."""
    rows, columns = (slice(side // 4, side - side // 4) for side in pixels.shape)
    return pixels[rows, columns]


def _spread(length: int) -> np.ndarray:
    return ((np.arange(_SAMPLES) + 0.5) * length / _SAMPLES).astype(int)


def _limits(pixels: np.ndarray) -> tuple[float, float]:
    """Returns how much any plain line may vary, and how much a grainy one may at most."""
    columns = _spread(pixels.shape[1])
    central = np.unique(columns[_SAMPLES // 4 : -_SAMPLES // 4])
    margin = len(pixels) // 4
    central_range = np.ptp(pixels[margin : len(pixels) - margin, central])
    return _TOLERANCE * central_range, _MOST_GRAIN * np.ptp(pixels[:, np.unique(columns)])


def _varied(lines: np.ndarray, tolerance: float, most_grain: float) -> tuple[int, int]:
    """Finds the first line that is not plain, and the one after the last."""
    blocks = (lines[start : start + _BLOCK] for start in range(0, len(lines), _BLOCK))
    is_varied = np.concatenate([_is_varied(block, tolerance, most_grain) for block in blocks])
    # Grain makes a stray line look varied, so it takes several in a row.
    runs = np.flatnonzero(np.convolve(is_varied, np.ones(_RUN, np.uint8), "valid") == _RUN)
    return (int(runs[0]), int(runs[-1]) + _RUN) if runs.size else (0, 0)


def _is_varied(lines: np.ndarray, tolerance: float, most_grain: float) -> np.ndarray:
    """Tells for each line whether it is more than plain.

    A grainy line is plain if it varies no more along its length than between neighbours.
    """
    places = _spread(lines.shape[1])
    samples = lines[:, places]
    steps = np.sort(np.abs(samples - lines[:, places - 1]), axis=1)
    allowed = np.maximum(np.minimum(_GRAIN * steps[:, _SAMPLES // 2], most_grain), tolerance)
    ordered = np.sort(samples, axis=1)
    narrowest = (ordered[:, _ALIKE - 1 :] - ordered[:, : 1 - _ALIKE]).min(1)
    return narrowest > allowed
