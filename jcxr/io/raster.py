"""Decodes PNG, JPEG, TIFF, BMP and GIF files, for films and masks alike.

A picture is called deep if it has more than 8 bits in each channel.
"""

import contextlib
import io
from collections.abc import Iterator

import imagecodecs
import numpy as np
from PIL import Image, ImageOps, ImageSequence, UnidentifiedImageError
from PIL.ExifTags import Base
from PIL.ImageFile import ImageFile
from PIL.TiffImagePlugin import TiffImageFile

from jcxr.errors import InputError
from jcxr.io import png
from jcxr.io.encoded_file import EncodedFile, from_stream
from jcxr.io.film import check_extent

_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "GIF")
_WHITE_IS_ZERO = 0  # A value of TIFF's PhotometricInterpretation.
_PREVIEW = 1  # A flag in TIFF's NewSubfileType.


def decode(path: str | EncodedFile) -> Image.Image:
    """Decodes a picture as a viewer shows it: turned by its EXIF tag, and with white the highest.

    Deep colour comes back as float32 grey.

    Raises:
        InputError: if the file is damaged, too large, of another format or of several frames.
    """
    file = path if isinstance(path, EncodedFile) else EncodedFile(path)
    with _as_input_errors(file.name), _open(file) as image:
        check_extent(file.name, height=image.height, width=image.width, frames=_count_frames(image))
        if _has_deep_colour(image):
            return _with_white_highest(_decode_deep_colour(file, image), image)
        return _upright(image)


def grey_of_open_image(name: str, image: Image.Image) -> np.ndarray:
    """Returns the grey levels (H, W) that a caller's image would have if read from its file.

    Args:
        name: what messages call the image.
        image: built in memory, or from `Image.open`. It stays open, and keeps its pixels.

    Raises:
        InputError: if it is empty, closed, damaged, too large or of several frames.
    """
    if not (image.height and image.width):
        raise InputError(f"{name} has no pixels. Check how it was cropped or resized.")
    with _as_input_errors(name):
        check_extent(name, height=image.height, width=image.width, frames=1)
        if _has_several_frames(image):
            raise InputError(
                f"{name} holds several frames. Pass `image.copy()` for the current one, or give a "
                "copy of each to `predict_many`."
            )
        if isinstance(image, ImageFile) and image.tile:  # Its pixels are still in its file.
            if image.fp is None:
                raise InputError(f"{name} was closed before it was loaded. Open it again.")
            if image.format in ("PNG", "TIFF") and _has_deep_colour(image):
                return grey(decode(from_stream(image.fp, name)))
        return grey(_upright(image))


def is_picture(file: EncodedFile) -> bool:
    """Tells whether a file has the header of a format that `decode` reads."""
    try:
        _open(file).close()
    except (OSError, ValueError, Image.DecompressionBombError):
        return False
    return True


def is_deep(image: Image.Image) -> bool:
    """Tells whether `image` has more than 8 bits, which Pillow's conversions would clip."""
    return image.mode.startswith(("I", "F"))


def grey(image: Image.Image) -> np.ndarray:
    """Returns an image's grey levels (H, W) at their full depth. Alpha is ignored."""
    if is_deep(image) or image.mode == "L":
        return np.asarray(image)
    return np.asarray(image.convert("RGBA").convert("L"))


def deep_colour_to_grey(colours: np.ndarray) -> np.ndarray:
    """Averages 16-bit channels (H, W, C) to float32 (H, W)."""
    return colours.mean(-1, dtype=np.float32)


@contextlib.contextmanager
def _as_input_errors(name: str) -> Iterator[None]:
    """Turns the errors of Pillow and imagecodecs into `InputError`."""
    try:
        yield
    except UnidentifiedImageError:
        raise InputError(
            f"{name} is not a picture that jcxr can read. Export it as DICOM, PNG, TIFF or JPEG."
        ) from None
    except Image.DecompressionBombError:
        raise InputError(f"{name} has far too many pixels. Scale it down.") from None
    except (OSError, SyntaxError, ValueError, EOFError, TypeError, RuntimeError) as error:
        raise InputError(f"{name} cannot be read ({error}). Copy or export it again.") from None


def _open(file: EncodedFile) -> ImageFile:
    """Opens a picture, and decodes none of its pixels yet."""
    stripped = png.without_metadata(file)
    return Image.open(io.BytesIO(stripped) if stripped else file.path_or_stream(), formats=_FORMATS)


def _upright(image: Image.Image) -> Image.Image:
    """Returns a copy of `image` that is turned by its EXIF tag, with white the highest."""
    return _with_white_highest(ImageOps.exif_transpose(image), image)


def _with_white_highest(decoded: Image.Image, original: Image.Image) -> Image.Image:
    """Inverts the pixels of a deep TIFF in which white is zero. Pillow does so only to 8 bits."""
    photometric = getattr(original, "tag_v2", {}).get(Base.PhotometricInterpretation)
    if photometric != _WHITE_IS_ZERO or not is_deep(decoded):
        return decoded
    values = np.asarray(decoded, np.float32)
    return Image.fromarray(values.max() - values)


def _count_frames(image: Image.Image) -> int:
    """Counts the frames that are not previews. A JPEG's further frames are, and a TIFF's may be."""
    if isinstance(image, TiffImageFile):
        current = image.tell()
        kinds = [image.tag_v2.get(Base.NewSubfileType, 0) for _ in ImageSequence.Iterator(image)]
        image.seek(current)
        return 1 + sum(not kind & _PREVIEW for kind in kinds[1:])
    return 1 if image.format == "MPO" else getattr(image, "n_frames", 1)


def _has_several_frames(image: Image.Image) -> bool:
    """Tells whether an image has further frames. Once its file is closed, it has only one."""
    try:
        return getattr(image, "is_animated", False) and _count_frames(image) > 1
    except ValueError:
        return False


def _has_deep_colour(image: ImageFile) -> bool:
    """Tells whether an image that is not yet loaded has 16 bits in each of several channels."""
    raw_modes = str([tile.args for tile in image.tile])
    bits = getattr(image, "tag_v2", {}).get(Base.BitsPerSample, ())
    return not is_deep(image) and (16 in bits or (image.format == "PNG" and ";16" in raw_modes))


def _decode_deep_colour(file: EncodedFile, image: Image.Image) -> Image.Image:
    """Decodes 16-bit colour, or grey with alpha, to upright grey. Pillow would keep only 8 bits."""
    decoder = imagecodecs.png_decode if image.format == "PNG" else imagecodecs.tiff_decode
    values = decoder(png.without_metadata(file) or file.read_bytes())
    if values.shape[-1] > 4:  # Each colour has a plane of its own.
        values = np.moveaxis(values, 0, -1)
    colour_channels = 3 if values.shape[-1] > 2 else 1
    decoded = Image.fromarray(deep_colour_to_grey(values[..., :colour_channels]))
    decoded.getexif()[Base.Orientation] = image.getexif().get(Base.Orientation, 1)
    return ImageOps.exif_transpose(decoded)
