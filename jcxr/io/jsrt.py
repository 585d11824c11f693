"""JSRT's raw `.IMG` files, which have no header."""

import os

import numpy as np

from jcxr.errors import InputError
from jcxr.imaging.contrast import stretch
from jcxr.io.film import Film

_SIDE = 2048
_SPACING_MM = 0.175
BYTES = 2 * _SIDE**2


def read(path: str) -> Film:
    """Big-endian words of 12 bits, in which high is dark."""
    if (size := os.path.getsize(path)) != BYTES:
        raise InputError(f"{path} has {size:,} bytes, where JSRT's have {BYTES:,}. Copy it again.")
    density = np.fromfile(path, ">u2").reshape(_SIDE, _SIDE)
    pixels = stretch(density.max() - density)
    return Film(pixels, (_SPACING_MM, _SPACING_MM), "PA", path, spacing_source="JSRT")
