"""Reads a film from a file or from an object in memory.

A file's content decides its format. Only JSRT's raw files, which have no header, go by their name.
"""

import dataclasses
import os
import stat
import sys
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING, Any, BinaryIO, Protocol

import numpy as np
from PIL import Image

from jcxr.errors import InputError
from jcxr.io import arrays, jsrt, raster, views
from jcxr.io.encoded_file import EncodedFile, from_stream
from jcxr.io.film import Film

if TYPE_CHECKING:
    import pydicom


class SupportsArray(Protocol):
    """Describes what `np.asarray` converts, such as a NumPy or JAX array or a torch tensor."""

    def __array__(self) -> np.ndarray: ...


type FilmSource = (
    str
    | os.PathLike[str]
    | bytes
    | bytearray
    | memoryview
    | BinaryIO
    | SupportsArray
    | Image.Image
    | pydicom.Dataset
    | Film
)

_DICOM_PREAMBLE_BYTES = 128
_DICOM_MAGIC = b"DICM"
_ROUNDING = 1e-4  # How far resampling may take a `Film`'s pixels outside 0 to 1.
_MAX_AXES = 64  # NumPy's own limit.
_KNOWN_VIEWS = ("", views.UNCLEAR, *views.FRONTAL_VIEWS, *views.OTHER_VIEWS)


def read(path: FilmSource) -> Film:
    """Reads one film from a file, or from whatever holds it in memory.

    The same picture gives the same pixels in every form, and the argument is never changed.

    Args:
        path: one of the following.

            - The path, the bytes or a binary file object of a DICOM, PNG, TIFF, JPEG, BMP, GIF or
              JSRT file. A file object is read from its start if it can seek.
            - An array, or anything that `np.asarray` converts, with bone bright: (H, W),
              (H, W, 1|3|4) or (1|3, H, W), after any leading axes of size 1. It may have any
              integer, float or boolean dtype, and its range is stretched to run from 0 to 1.
            - A PIL image. Pillow cuts 16-bit colour (not grey) to 8 bits once it loads the pixels,
              so pass such an image straight from `Image.open`.
            - A pydicom `Dataset`, with or without `file_meta`.
            - A `Film`. Float pixels from 0 to 1 keep their values, and others are read as an
              array is. Its view may be spelled as in a header, and one spacing serves both axes.
              A film that needs none of this is returned as it is.

    Raises:
        InputError: if it is not one readable film. The message gives the cause and the fix.
    """
    if isinstance(path, Film):
        return _standardise(path)
    if isinstance(path, str | os.PathLike):
        file = EncodedFile(os.fsdecode(path))
        return _read_file(file, source=file.name)
    if isinstance(path, Image.Image):
        return _read_image(path)
    if _is_dataset(path):  # It has `__array__` too, so this comes first.
        from jcxr.io.dicom import reader

        source = _file_name(path, "filename")
        return reader.read_dataset(path, name=source or "The DICOM dataset", source=source)
    if _is_array(path):
        name = "The array"
        return Film(arrays.to_pixels(name, arrays.grey_levels(name, path)))
    if isinstance(path, bytes | bytearray | memoryview):
        return _read_file(EncodedFile("The file given as bytes", bytes(path)), source="")
    if callable(getattr(path, "read", None)):
        source = _file_name(path, "name")
        return _read_file(from_stream(path, source or "The file object"), source=source)
    raise _not_a_film(path)


def is_dicom(path: str) -> bool:
    """Tells from its first bytes whether a file is DICOM.

    Raises:
        InputError: if it is missing, empty, unreadable or not a regular file.
    """
    return _is_dicom(EncodedFile(path))


def _read_file(file: EncodedFile, *, source: str) -> Film:
    """Decodes a file with the decoder for its format."""
    if _is_dicom(file):
        from jcxr.io.dicom import reader  # Importing pydicom takes longer than reading most films.

        return reader.read(file, source=source)
    if jsrt.may_be_jsrt(file) and not raster.is_picture(file):
        return jsrt.read(file, source=source)
    values = raster.grey(raster.decode(file))
    return Film(arrays.to_pixels(file.name, values), source=source)


def _read_image(image: Image.Image) -> Film:
    source = _file_name(image, "filename")
    name = source or "The PIL image"
    values = raster.grey_of_open_image(name, image)
    return Film(arrays.to_pixels(name, values), source=source)


def _standardise(film: Film) -> Film:
    """Returns `film` if it is as `Film` describes, or else a copy that is."""
    pixels = _standard_pixels(film.pixels)
    spacing_mm = _standard_spacing(film.spacing_mm)
    view = film.view if film.view in _KNOWN_VIEWS else views.stated_view(str(film.view))
    if pixels is film.pixels and spacing_mm is film.spacing_mm and view is film.view:
        return film
    return dataclasses.replace(film, pixels=pixels, spacing_mm=spacing_mm, view=view)


def _standard_pixels(pixels: Any) -> np.ndarray:
    """Returns a `Film`'s pixels as float32 (H, W) from 0 to 1, uncopied if they are so already."""
    name = "The Film's array"
    if isinstance(pixels, Image.Image):
        return _read_image(pixels).pixels
    if not _is_array(pixels) or _is_dataset(pixels):
        raise InputError(
            f"A Film's pixels must be an array, not {type(pixels).__name__}. Make the Film with "
            "`jcxr.read`."
        )
    values = arrays.grey_levels(name, pixels)
    if values.dtype.kind == "f":
        low, high = values.min(), values.max()
        is_float32 = type(pixels) is np.ndarray and pixels.dtype == np.float32
        if low >= 0 and high <= 1 and is_float32 and pixels.ndim == 2:
            return pixels
        if low >= -_ROUNDING and high <= 1 + _ROUNDING:
            return np.ascontiguousarray(values.clip(0, 1), np.float32)
    return arrays.to_pixels(name, values)


def _standard_spacing(spacing_mm: Any) -> tuple[float, float] | None:
    """Returns a `Film`'s spacing as a pair: the same object, if it is one already."""
    if spacing_mm is None:
        return None
    try:
        row, column = np.broadcast_to(np.asarray(spacing_mm, float), 2).tolist()
    except (TypeError, ValueError):
        row = column = np.nan
    if not (0 < row < np.inf and 0 < column < np.inf):
        raise InputError(
            "The Film's spacing_mm is not usable. Give the millimetres between rows and between "
            "columns as positive numbers, or None."
        )
    is_standard = isinstance(spacing_mm, tuple) and spacing_mm == (row, column)
    return spacing_mm if is_standard else (row, column)


def _is_dataset(value: object) -> bool:
    """Tells whether `value` is a pydicom `Dataset`. None can exist before pydicom is imported."""
    # While another thread imports the module, it may lack the class.
    return isinstance(value, getattr(sys.modules.get("pydicom.dataset"), "Dataset", ()))


def _is_array(value: Any) -> bool:
    """Tells whether `value` is an array, or nested lists of numbers as `tolist` gives them.

    A list of arrays is not: three films would pass for the channels of one.
    """
    if isinstance(value, memoryview):
        return value.ndim > 1
    if isinstance(value, list | tuple):
        depth = 0
        while isinstance(value, list | tuple) and value and depth < _MAX_AXES:
            value = value[0]
            depth += 1
        return depth > 1 and isinstance(value, int | float | np.number)
    return hasattr(value, "__array__") or hasattr(value, "__array_interface__")


def _file_name(holder: object, attribute: str) -> str:
    """Returns the path that an object says it was read from, or an empty string."""
    name = getattr(holder, attribute, None)
    return os.fsdecode(name) if isinstance(name, str | bytes | os.PathLike) else ""


def _not_a_film(value: object) -> InputError:
    """Makes the error for an argument of the wrong type. It never quotes the value."""
    kind = type(value).__name__
    if isinstance(value, Collection | Iterator) and not isinstance(value, dict):
        return InputError(f"A {kind} was given in place of one film. {arrays.SEVERAL_FILMS}")
    what = "None" if value is None else f"A value of type {kind}"
    return InputError(
        f"{what} is not a film. Pass a path, bytes, a binary file object, an array, a PIL image, a "
        "pydicom Dataset or a Film."
    )


def _is_dicom(file: EncodedFile) -> bool:
    start = _first_bytes(file)
    if start[_DICOM_PREAMBLE_BYTES:] == _DICOM_MAGIC:
        return True
    # Without a preamble, DICOM starts with a tag of group 2 or 8. JSRT's first pixel may look so.
    if start[:2] not in (b"\x02\x00", b"\x08\x00"):
        return False
    return not (jsrt.may_be_jsrt(file) and file.size() == jsrt.FILE_BYTES)


def _first_bytes(file: EncodedFile) -> bytes:
    """Reads enough of a file to recognise DICOM, and raises `InputError` if it cannot."""
    name = file.name
    try:
        if file.content is None:
            mode = os.stat(name).st_mode
            if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):  # A pipe would wait for ever.
                raise InputError(f"{name} is not a regular file. Save the film to a file.")
        with file.open() as stream:
            start = stream.read(_DICOM_PREAMBLE_BYTES + len(_DICOM_MAGIC))
    except IsADirectoryError:
        raise InputError(
            f"{name} is a folder. Name one film in it, or give its files to `predict_many`."
        ) from None
    except OSError as error:
        raise InputError(f"{name} cannot be opened: {error.strerror}.") from None
    except ValueError:  # It has a null character, as a file's content would.
        raise InputError("The string is not a path. Pass a file's content as bytes.") from None
    if not start:
        raise InputError(f"{name} is empty. Copy or export it again.")
    return start
