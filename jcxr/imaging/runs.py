"""Holds boolean masks (H, W) as runs of true pixels along their rows.

An organ has a run or two in each row, so work on runs grows with its outline and not its area.
"""

from typing import NamedTuple, Self

import numpy as np


class Runs(NamedTuple):
    """Holds a mask's runs, in row-major order.

    Attributes:
        rows, starts, stops: integers (R,). A run covers the columns from its start up to its stop.
    """

    rows: np.ndarray
    starts: np.ndarray
    stops: np.ndarray

    @classmethod
    def of(cls, mask: np.ndarray) -> Self:
        """Finds the runs of a boolean `mask` (H, W)."""
        occupied = np.flatnonzero(mask.any(1))
        top, bottom = (occupied[0], occupied[-1] + 1) if occupied.size else (0, 0)
        width = mask.shape[1]
        padded = np.zeros((bottom - top, width + 2), bool)
        padded[:, 1:-1] = mask[top:bottom]
        flat = padded.ravel()
        rows, columns = np.divmod(np.flatnonzero(flat[1:] != flat[:-1]), width + 2)
        return cls(rows[::2] + top, columns[::2], columns[1::2])

    @property
    def lengths(self) -> np.ndarray:
        """Returns the number of pixels in each run."""
        return self.stops - self.starts

    def where(self, is_kept: np.ndarray) -> Self:
        """Returns the runs for which the boolean `is_kept` (R,) is true."""
        return type(self)(*(values[is_kept] for values in self))

    def draw(self, shape: tuple[int, ...]) -> np.ndarray:
        """Returns the boolean mask of `shape` (H, W) that has these runs."""
        height, width = shape
        edges = (self.rows * width + np.array([self.starts, self.stops])).ravel("F")
        lengths = np.diff(edges, prepend=0, append=height * width)
        return np.repeat(np.arange(len(lengths)) % 2 == 1, lengths).reshape(shape)

    def components(self) -> np.ndarray:
        """Labels each run with the index of the first run of its 4-connected component.

        This equals SciPy's `label`, which takes longer to import than several films take to
        segment. Each round hooks every tree to a lower neighbour, and flattens the trees.
        """
        upper, lower = self._touching_pairs()
        roots = np.arange(len(self.rows))
        while not np.array_equal(first := roots[upper], second := roots[lower]):
            np.minimum.at(roots, np.maximum(first, second), np.minimum(first, second))
            while not np.array_equal(higher := roots[roots], roots):
                roots = higher
        return roots

    def _touching_pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns the indices of every two runs that share a column, in neighbouring rows."""
        stride = self.stops.max(initial=0) + 1
        starts, stops = self.rows * stride + self.starts, self.rows * stride + self.stops
        first_below = np.searchsorted(stops, starts + stride, "right")
        counts = np.searchsorted(starts, stops + stride) - first_below
        upper = np.repeat(np.arange(len(counts)), counts)
        pairs_before = np.cumsum(counts) - counts
        return upper, np.arange(len(upper)) + (first_below - pairs_before)[upper]
