"""Defines `Volume`, the one form that NIfTI and NRRD files of a single slice are read into."""

import dataclasses
import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jcxr.errors import InputError
from jcxr.io.film import check_extent

EXTENSION = re.compile(r"\.(nii(\.gz)?|(seg\.)?(nrrd|nhdr))$", re.IGNORECASE)


class Segment(NamedTuple):
    """Names the pixels that have `value` in one layer."""

    name: str
    layer: int
    value: int


@dataclasses.dataclass(frozen=True, eq=False)
class Volume:
    """Holds a slice as it is stored, which may be any way up.

    Attributes:
        layers: (layers, first axis, second axis). Only overlapping segments need several.
        steps: (2, 3), the millimetres towards the patient's right, front and head from one pixel
            to the next along each axis; None if the file gives none.
        origin: (3,), the first pixel's coordinates on the same axes (RAS).
        placed: whether the file says that `steps` and `origin` are valid.
        writer: "dcm2niix" or "slicer", or "itk" for ITK's own copy of a DICOM; empty if unknown.
        segments: the names that the file gives to its values.
    """

    layers: np.ndarray
    steps: np.ndarray | None = None
    origin: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(3))
    placed: bool = False
    writer: str = ""
    segments: Sequence[Segment] = ()

    @property
    def shape(self) -> tuple[int, ...]:
        """Returns the slice's size along its two axes, in their stored order."""
        return self.layers.shape[1:]


def is_volume(name: str) -> bool:
    """Tells whether a file is named as NIfTI or NRRD."""
    return bool(EXTENSION.search(name))


def plane_axes(path: str, sizes: Sequence[int]) -> list[int]:
    """Finds the two axes of a slice from the `sizes` that its header gives.

    Raises:
        InputError: if they are not those of one slice, or it has too many pixels.
    """
    axes = [axis for axis, size in enumerate(sizes) if size > 1]
    if len(axes) < 2 or min(sizes) < 1:
        raise InputError(f"{path} holds no picture. Save it at its film's size.")
    height, width, *rest = sorted(map(int, sizes), reverse=True)
    check_extent(path, height=height, width=width, frames=math.prod(rest))
    return axes
