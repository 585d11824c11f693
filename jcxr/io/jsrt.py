"""Reads JSRT's raw `.IMG` files: 2048x2048 big-endian words of 12 bits, with no header."""

import numpy as np

from jcxr.errors import InputError
from jcxr.imaging.contrast import stretch
from jcxr.io.encoded_file import EncodedFile
from jcxr.io.film import Film

_SIDE = 2048
_SPACING_MM = 0.175
_WORD = ">u2"
_LEVELS = 2**12
FILE_BYTES = 2 * _SIDE**2


def may_be_jsrt(file: EncodedFile) -> bool:
    """Tells whether a file is named as JSRT's are, or is in memory and has their size and depth."""
    if file.name.lower().endswith(".img"):
        return True
    if file.content is None or len(file.content) != FILE_BYTES:
        return False
    return bool(np.frombuffer(file.content, _WORD).max() < _LEVELS)


def read(file: EncodedFile, *, source: str) -> Film:
    """Reads a film and inverts it, since the file holds optical density, in which high is dark.

    Raises:
        InputError: if the file has the wrong size.
    """
    if (size := file.size()) != FILE_BYTES:
        raise InputError(
            f"{file.name} has {size:,} bytes, where JSRT's have {FILE_BYTES:,}. Copy it again."
        )
    density = np.frombuffer(file.read_bytes(), _WORD).reshape(_SIDE, _SIDE)
    pixels = stretch(density.max() - density)
    return Film(pixels, (_SPACING_MM, _SPACING_MM), "PA", source, spacing_source="JSRT")
