"""Operations on boolean masks (H, W)."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

Box = tuple[slice, slice]  # Of rows and of columns.

SPECK = 0.1


def bounds(mask: np.ndarray) -> Box:
    """The smallest box around `mask`, which is empty if the mask is."""
    rows, columns = (np.flatnonzero(mask.any(axis)) for axis in (1, 0))
    if not rows.size:
        return slice(0, 0), slice(0, 0)
    return slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)


def whole(shape: tuple[int, ...]) -> Box:
    return slice(0, shape[0]), slice(0, shape[1])


def enclosing(boxes: Sequence[Box]) -> Box:
    rows, columns = (
        slice(min(span.start for span in spans), max(span.stop for span in spans))
        for spans in zip(*boxes, strict=True)
    )
    return rows, columns


def without_specks(mask: np.ndarray) -> np.ndarray:
    """Drops each piece with less than a tenth of the largest piece's area."""
    box = bounds(mask)
    labels, count = ndimage.label(mask[box])
    if count < 2:
        return mask
    areas = np.bincount(labels[mask[box]])
    kept = np.zeros_like(mask)
    kept[box] = (areas >= SPECK * areas.max())[labels]
    return kept


def interior(mask: np.ndarray) -> np.ndarray:
    """The pixels of `mask` whose four neighbours are in it too. Past the frame is outside."""
    padded = np.pad(mask, 1)
    return mask & padded[:-2, 1:-1] & padded[2:, 1:-1] & padded[1:-1, :-2] & padded[1:-1, 2:]


def rim_share(mask: np.ndarray) -> float:
    """How much of the image's outermost rows and columns `mask` covers."""
    return float(np.concatenate([mask[0], mask[-1], mask[:, 0], mask[:, -1]]).mean())
