"""PNG, JPEG, TIFF, BMP and GIF files, for films and masks alike."""

import io
from pathlib import Path

import imagecodecs
import numpy as np
from PIL import Image, ImageOps, ImageSequence, UnidentifiedImageError
from PIL.ExifTags import Base
from PIL.ImageFile import ImageFile
from PIL.TiffImagePlugin import TiffImageFile

from jcxr.errors import InputError
from jcxr.io import png
from jcxr.io.film import check_extent

_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "GIF")
_PHOTOMETRIC, _WHITE_IS_ZERO = 262, 0
_SUBFILE_TYPE, _PREVIEW = 254, 1
_BITS = 258


def decode(path: str) -> Image.Image:
    """The picture as a viewer shows it: turned by its EXIF tag, and with white the highest."""
    try:
        with _open(path) as image:
            check_extent(path, height=image.height, width=image.width, frames=_frames(image))
            inverted = getattr(image, "tag_v2", {}).get(_PHOTOMETRIC) == _WHITE_IS_ZERO
            deep_colour = _has_deep_colour(image)
            upright = _deep_grey(path, image) if deep_colour else ImageOps.exif_transpose(image)
    except UnidentifiedImageError:
        raise InputError(
            f"{path} is not a picture that jcxr can read. Export it as DICOM, PNG, TIFF or JPEG."
        ) from None
    except Image.DecompressionBombError:
        raise InputError(f"{path} has far too many pixels. Scale it down.") from None
    except (OSError, SyntaxError, ValueError, EOFError, TypeError, RuntimeError) as error:
        raise InputError(f"{path} cannot be read ({error}). Copy or export it again.") from None
    if inverted and is_deep(upright):  # Pillow inverts only files of up to 8 bits.
        values = np.asarray(upright, np.float32)
        return Image.fromarray(values.max() - values)
    return upright


def is_picture(path: str) -> bool:
    try:
        _open(path).close()
    except (OSError, ValueError, Image.DecompressionBombError):
        return False
    return True


def _open(path: str) -> ImageFile:
    """Opens a picture, and decodes none of its pixels yet."""
    content = png.without_metadata(path)
    return Image.open(io.BytesIO(content) if content else path, formats=_FORMATS)


def _frames(image: Image.Image) -> int:
    """Not counting previews, which a JPEG's further frames are, and a TIFF's may be."""
    if isinstance(image, TiffImageFile):
        kinds = [image.tag_v2.get(_SUBFILE_TYPE, 0) for _ in ImageSequence.Iterator(image)]
        image.seek(0)
        return 1 + sum(not kind & _PREVIEW for kind in kinds[1:])
    return 1 if image.format == "MPO" else getattr(image, "n_frames", 1)


def _has_deep_colour(image: ImageFile) -> bool:
    stored = str([tile.args for tile in image.tile])
    bits = getattr(image, "tag_v2", {}).get(_BITS, ())
    return not is_deep(image) and (16 in bits or (image.format == "PNG" and ";16" in stored))


def _deep_grey(path: str, image: Image.Image) -> Image.Image:
    """Of 16 bits in colour or with alpha, Pillow would keep the top eight."""
    decoder = imagecodecs.png_decode if image.format == "PNG" else imagecodecs.tiff_decode
    values = decoder(png.without_metadata(path) or Path(path).read_bytes())
    if values.shape[-1] > 4:  # Each colour has a plane of its own.
        values = np.moveaxis(values, 0, -1)
    colours = values[..., : 3 if values.shape[-1] > 2 else 1]
    grey = Image.fromarray(colours.mean(-1, dtype=np.float32))
    grey.getexif()[Base.Orientation] = image.getexif().get(Base.Orientation, 1)
    return ImageOps.exif_transpose(grey)


def is_deep(image: Image.Image) -> bool:
    """Whether `image` has more than 8 bits, which Pillow's conversions would clip."""
    return image.mode.startswith(("I", "F"))


def grey(image: Image.Image) -> np.ndarray:
    if is_deep(image) or image.mode == "L":
        return np.asarray(image)
    return np.asarray(image.convert("RGBA").convert("L"))
