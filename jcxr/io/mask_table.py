"""Writes masks as run-length text, and reads a table of them.

The text is pairs of a start and a length, all separated by spaces. Pixels are numbered from 1,
along each row and then down.
"""

import csv
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from jcxr.errors import InputError
from jcxr.imaging.runs import Runs
from jcxr.imaging.structures import Masks, canonical_name
from jcxr.io.film import check_extent
from jcxr.io.tables import read_table, unescaped

FILE_NAME = "masks.csv"
COLUMNS = ("id", "structure", "height", "width", "rle")

_MAX_CELL = 2**30


def encode_runs(mask: np.ndarray) -> str:
    """Returns the run-length text of a boolean `mask` (H, W)."""
    runs = Runs.of(mask)
    pairs = np.column_stack([runs.rows * mask.shape[1] + runs.starts + 1, runs.lengths])
    return " ".join(map(str, pairs.ravel().tolist()))


def decode_runs(text: str, shape: tuple[int, ...]) -> np.ndarray:
    """Returns the boolean mask of `shape` (H, W) that run-length `text` describes.

    Raises:
        ValueError: unless it is pairs of whole numbers, for runs in order and within the mask.
    """
    try:
        starts, lengths = np.array(text.split(), np.int64).reshape(-1, 2).T
    except OverflowError:
        raise ValueError("a number is too large") from None
    edges = np.column_stack([starts - 1, starts - 1 + lengths]).ravel()
    if (np.diff(edges, prepend=0, append=shape[0] * shape[1]) < 0).any():
        raise ValueError("its runs overlap, or leave the picture")
    # The whole mask is taken for one long row.
    return Runs(np.zeros_like(starts), edges[::2], edges[1::2]).draw(shape)


def encode_masks(masks: Masks) -> dict[str, str]:
    """Returns the run-length text of each of `masks`."""
    return {name: encode_runs(mask) for name, mask in masks.items()}


def decode_masks(texts: Mapping[str, str], shape: tuple[int, ...]) -> dict[str, np.ndarray]:
    """Inverts `encode_masks`."""
    return {name: decode_runs(text, shape) for name, text in texts.items()}


class TableMask(NamedTuple):
    """Holds one row of a table of masks, and `where` it is, for messages."""

    where: str
    height: str
    width: str
    rle: str

    @classmethod
    def of(cls, where: str, row: Mapping[str, str]) -> Self:
        """Takes the cells of a `row`."""
        return cls(where, row["height"], row["width"], row["rle"])

    def __str__(self) -> str:
        return self.where

    def decode(self) -> np.ndarray:
        """Returns its boolean mask (H, W), or raises `InputError`."""
        try:
            height, width = int(self.height), int(self.width)
            check_extent(self.where, height=height, width=width, frames=1)
            return decode_runs(self.rle, (height, width))
        except ValueError:
            raise InputError(
                f"{self.where}, is no mask. Give its height, its width, and pairs of a start and "
                "a length that lie within it."
            ) from None


def read_mask_table(path: Path) -> dict[str, dict[str, TableMask]]:
    """Reads a table with `COLUMNS`, and returns its masks by film id and then by structure.

    Raises:
        InputError: if it lacks a column, or has two rows for one mask.
    """
    earlier_limit = csv.field_size_limit(_MAX_CELL)
    try:
        rows = read_table(path)
    finally:
        csv.field_size_limit(earlier_limit)
    masks: dict[str, dict[str, TableMask]] = {}
    for line, row in rows.items():
        if missing := [column for column in COLUMNS if column not in row]:
            raise InputError(f"{path} has no column {missing[0]}. It needs {', '.join(COLUMNS)}.")
        own = masks.setdefault(unescaped(row["id"]), {})
        if (structure := canonical_name(unescaped(row["structure"]))) in own:
            raise InputError(
                f"{path}, line {line}, repeats the {structure} of {row['id']}. Keep one."
            )
        own[structure] = TableMask.of(f"{path}, line {line}", row)
    return masks
