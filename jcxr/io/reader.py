"""The one reader of films. A file's content decides its format, never its name."""

import os

import numpy as np

from jcxr.errors import InputError
from jcxr.imaging.contrast import stretch
from jcxr.io import raster
from jcxr.io.film import Film


def read(path: str | os.PathLike[str]) -> Film:
    """Reads a DICOM, PNG, TIFF, JPEG, BMP or GIF file.

    Raises:
        InputError: if it cannot, with the cause.
    """
    path = os.fspath(path)
    try:
        with open(path, "rb") as file:
            start = file.read(132)
    except OSError as error:
        raise InputError(f"{path} cannot be opened: {error.strerror}.") from None
    if not start:
        raise InputError(f"{path} is empty. Copy or export it again.")
    if start[128:] == b"DICM" or start[:2] in (b"\x02\x00", b"\x08\x00"):  # Or no preamble.
        from jcxr.io import dicom  # Importing pydicom takes longer than reading most films.

        return dicom.read(path)
    values = raster.grey(raster.decode(path))
    if not np.isfinite(values).all():
        raise InputError(f"{path} holds NaN or infinite pixels. Replace them with numbers.")
    return Film(stretch(values), source=path)
