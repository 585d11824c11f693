"""Finds bounding boxes and connected components of boolean masks (H, W), and does morphology.

Connected components are 4-connected. Structuring elements are squares.
"""

from collections.abc import Sequence

import numpy as np

from jcxr.imaging.runs import Runs

Box = tuple[slice, slice]  # A bounding box: its rows, and its columns.

# A connected component is small if it has less than this fraction of the largest one's area.
MIN_COMPONENT_FRACTION = 0.1


def bounding_box(mask: np.ndarray) -> Box:
    """Returns the smallest box around `mask`, which is empty if the mask is."""
    rows = np.flatnonzero(mask.any(1))
    if not rows.size:
        return slice(0, 0), slice(0, 0)
    columns = np.flatnonzero(mask[rows[0] : rows[-1] + 1].any(0))
    return slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)


def full_box(shape: tuple[int, ...]) -> Box:
    """Returns the box that covers a whole image of `shape` (H, W)."""
    return slice(0, shape[0]), slice(0, shape[1])


def enclosing_box(boxes: Sequence[Box]) -> Box:
    """Returns the smallest box that holds all of `boxes`."""

    def enclose(spans: Sequence[slice]) -> slice:
        return slice(min(span.start for span in spans), max(span.stop for span in spans))

    rows, columns = zip(*boxes, strict=True)
    return enclose(rows), enclose(columns)


def remove_small_components(mask: np.ndarray) -> np.ndarray:
    """Removes each connected component with less than a tenth of the largest one's area.

    If there is none, it returns `mask` itself.
    """
    runs = Runs.of(mask)
    labels = runs.components()
    areas = np.bincount(labels, runs.lengths)
    is_large = areas[labels] >= MIN_COMPONENT_FRACTION * areas.max(initial=0)
    return mask if is_large.all() else runs.where(is_large).draw(mask.shape)


def largest_component(mask: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Returns the largest connected component, by area or by the sum of its `weights` (H, W)."""
    runs = Runs.of(mask)
    labels = runs.components()
    if not labels.any():
        return mask
    if weights is None:
        sizes = np.bincount(labels, runs.lengths)
    else:
        sizes = np.bincount(np.repeat(labels, runs.lengths), weights[mask])
    return runs.where(labels == sizes.argmax()).draw(mask.shape)


def fill_holes(mask: np.ndarray) -> np.ndarray:
    """Fills the holes of a mask.

    It equals SciPy's `binary_fill_holes`, in one pass where that takes one for each pixel of depth.
    """
    # The padding joins all the background that touches the frame, and holds the first run.
    background = np.pad(~mask, 1, constant_values=True)
    runs = Runs.of(background)
    return ~runs.where(runs.components() == 0).draw(background.shape)[1:-1, 1:-1]


def dilate(mask: np.ndarray, radius: int) -> np.ndarray:
    """Dilates a mask by a square that extends `radius` pixels each way from its centre.

    The shifts double in length, so a wide square is quick too.
    """
    mask = mask.copy()
    covered = 0
    while covered < radius:
        step = min(covered + 1, radius - covered)
        for lines in (mask, mask.T):
            lines[step:] |= lines[:-step]
            lines[:-step] |= lines[step:]
        covered += step
    return mask


def erode(mask: np.ndarray, radius: int) -> np.ndarray:
    """Erodes a mask by a square that extends `radius` pixels each way from its centre.

    What lies past the frame erodes nothing.
    """
    return ~dilate(~mask, radius)


def binary_closing(mask: np.ndarray, radius: int) -> np.ndarray:
    """Dilates a mask by `radius` pixels and then erodes it, as if the frame were far away."""
    padding = radius + 1
    padded = erode(dilate(np.pad(mask, padding), radius), radius)
    return padded[padding:-padding, padding:-padding]


def fill_rows(mask: np.ndarray) -> np.ndarray:
    """Fills each row from its first pixel of `mask` to its last."""
    after_first = np.logical_or.accumulate(mask, 1)
    before_last = np.logical_or.accumulate(mask[:, ::-1], 1)[:, ::-1]
    return after_first & before_last


def interior(mask: np.ndarray) -> np.ndarray:
    """Returns the pixels of `mask` whose four neighbours are in it too.

    What lies past the frame counts as outside the mask.
    """
    inside = np.zeros(mask.shape, bool)
    has_both_sides = mask[1:-1, :-2] & mask[1:-1, 2:]
    inside[1:-1, 1:-1] = mask[1:-1, 1:-1] & has_both_sides & mask[:-2, 1:-1] & mask[2:, 1:-1]
    return inside


def border_fraction(mask: np.ndarray) -> float:
    """Returns the fraction of the image's outermost rows and columns that `mask` covers."""
    return float(np.concatenate([mask[0], mask[-1], mask[:, 0], mask[:, -1]]).mean())
