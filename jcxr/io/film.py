"""The one form that every file format is read into."""

import dataclasses

import numpy as np

from jcxr.errors import InputError

MAX_PIXELS = 64_000_000


@dataclasses.dataclass(frozen=True, eq=False)
class Film:
    """A chest radiograph.

    Attributes:
        pixels: float32 (H, W) from 0 to 1, upright, with bone bright.
        spacing_mm: between rows, then between columns; None if the file gives none.
        view: such as "PA" or "AP"; empty if unknown.
        source: the file that it came from.
    """

    pixels: np.ndarray
    spacing_mm: tuple[float, float] | None = None
    view: str = ""
    source: str = ""


def check_extent(path: str, *, height: int, width: int, frames: int) -> None:
    """Refuses, from a file's header, what is not worth decoding."""
    if frames > 1:
        raise InputError(f"{path} holds {frames} frames. Save each picture as a file of its own.")
    if height * width > MAX_PIXELS:
        raise InputError(
            f"{path} has {width}x{height} pixels, past the limit of {MAX_PIXELS:,}. Scale it down."
        )
