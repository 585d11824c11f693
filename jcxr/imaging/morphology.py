"""Operations on boolean masks (H, W)."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

Box = tuple[slice, slice]  # Of rows and of columns.

SPECK = 0.1


def bounding_box(mask: np.ndarray) -> Box:
    """The smallest box around `mask`, which is empty if the mask is."""
    rows, columns = (np.flatnonzero(mask.any(axis)) for axis in (1, 0))
    if not rows.size:
        return slice(0, 0), slice(0, 0)
    return slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)


def full_box(shape: tuple[int, ...]) -> Box:
    return slice(0, shape[0]), slice(0, shape[1])


def enclosing_box(boxes: Sequence[Box]) -> Box:
    rows, columns = (
        slice(min(span.start for span in spans), max(span.stop for span in spans))
        for spans in zip(*boxes, strict=True)
    )
    return rows, columns


def remove_small_components(mask: np.ndarray) -> np.ndarray:
    """Drops each piece with less than a tenth of the largest piece's area."""
    box = bounding_box(mask)
    labels, count = ndimage.label(mask[box])
    if count < 2:
        return mask
    areas = np.bincount(labels[mask[box]])
    kept = np.zeros_like(mask)
    kept[box] = (areas >= SPECK * areas.max())[labels]
    return kept


def largest(mask: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Its largest piece, by area or by the sum of its pixels' `weights`."""
    labels, count = ndimage.label(mask)
    if count < 2:
        return mask
    return labels == np.bincount(labels[mask], None if weights is None else weights[mask]).argmax()


def filled(mask: np.ndarray) -> np.ndarray:
    """SciPy's `binary_fill_holes`, in one pass where it takes one for each pixel of depth."""
    return ndimage.label(np.pad(~mask, 1, constant_values=True))[0][1:-1, 1:-1] != 1


def dilated(mask: np.ndarray, reach: int) -> np.ndarray:
    """By a square that reaches this far each way. The steps double, so a wide one is quick too."""
    mask, done = mask.copy(), 0
    while done < reach:
        step = min(done + 1, reach - done)
        for lines in (mask, mask.T):
            lines[step:] |= lines[:-step]
            lines[:-step] |= lines[step:]
        done += step
    return mask


def eroded(mask: np.ndarray, reach: int) -> np.ndarray:
    """Likewise. What lies past the frame erodes nothing."""
    return ~dilated(~mask, reach)


def closed(mask: np.ndarray, reach: int) -> np.ndarray:
    """Dilated and then eroded, as if the frame were far away."""
    grown = eroded(dilated(np.pad(mask, reach + 1), reach), reach)
    return grown[reach + 1 : -reach - 1, reach + 1 : -reach - 1]


def spanned(mask: np.ndarray) -> np.ndarray:
    """Each row, from its first pixel of `mask` to its last."""
    rightwards, leftwards = (np.logical_or.accumulate(x, 1) for x in (mask, mask[:, ::-1]))
    return rightwards & leftwards[:, ::-1]


def interior(mask: np.ndarray) -> np.ndarray:
    """The pixels of `mask` whose four neighbours are in it too. Past the frame is outside."""
    padded = np.pad(mask, 1)
    return mask & padded[:-2, 1:-1] & padded[2:, 1:-1] & padded[1:-1, :-2] & padded[1:-1, 2:]


def border_fraction(mask: np.ndarray) -> float:
    """How much of the image's outermost rows and columns `mask` covers."""
    return float(np.concatenate([mask[0], mask[-1], mask[:, 0], mask[:, -1]]).mean())
