"""The one reader of films. A file's content decides its format, unless it has no header."""

import os
import stat

import numpy as np

from jcxr.errors import InputError
from jcxr.imaging.contrast import stretch
from jcxr.io import jsrt, raster
from jcxr.io.film import Film


def read(path: str | os.PathLike[str]) -> Film:
    """Reads a DICOM, PNG, TIFF, JPEG, BMP, GIF or JSRT file.

    Raises:
        InputError: if it cannot, with the cause.
    """
    path = os.fspath(path)
    if is_dicom(path):
        from jcxr.io.dicom import reader  # Importing pydicom takes longer than reading most films.

        return reader.read(path)
    if _is_named_as_jsrt(path) and not raster.is_picture(path):
        return jsrt.read(path)
    values = raster.grey(raster.decode(path))
    if not np.isfinite(values).all():
        raise InputError(f"{path} holds NaN or infinite pixels. Replace them with numbers.")
    return Film(stretch(values), source=path)


def is_dicom(path: str) -> bool:
    """Raises `InputError` if there is nothing to read."""
    start = _start(path)
    if start[128:] == b"DICM":
        return True
    is_raw = _is_named_as_jsrt(path) and os.path.getsize(path) == jsrt.BYTES
    return start[:2] in (b"\x02\x00", b"\x08\x00") and not is_raw  # It has no preamble.


def _is_named_as_jsrt(path: str) -> bool:
    return path.lower().endswith(".img")


def _start(path: str) -> bytes:
    try:
        mode = os.stat(path).st_mode
        if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):  # A pipe would wait for ever.
            raise InputError(f"{path} is not a regular file. Save the film to a file.")
        with open(path, "rb") as file:
            start = file.read(132)
    except OSError as error:
        raise InputError(f"{path} cannot be opened: {error.strerror}.") from None
    if not start:
        raise InputError(f"{path} is empty. Copy or export it again.")
    return start
