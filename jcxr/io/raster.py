"""PNG, JPEG, TIFF, BMP and GIF files, for films and masks alike."""

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from jcxr.errors import InputError
from jcxr.io.film import check_extent

_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "GIF")
_PHOTOMETRIC, _WHITE_IS_ZERO = 262, 0


def decode(path: str) -> Image.Image:
    """The picture as a viewer shows it: turned by its EXIF tag, and with white the highest."""
    try:
        with Image.open(path, formats=_FORMATS) as image:
            # A JPEG's further frames are previews.
            frames = 1 if image.format == "MPO" else getattr(image, "n_frames", 1)
            check_extent(path, height=image.height, width=image.width, frames=frames)
            inverted = getattr(image, "tag_v2", {}).get(_PHOTOMETRIC) == _WHITE_IS_ZERO
            upright = ImageOps.exif_transpose(image)
    except UnidentifiedImageError:
        raise InputError(
            f"{path} is not a picture that jcxr can read. Export it as DICOM, PNG, TIFF or JPEG."
        ) from None
    except Image.DecompressionBombError:
        raise InputError(f"{path} has far too many pixels. Scale it down.") from None
    except (OSError, SyntaxError, ValueError, EOFError, TypeError) as error:
        raise InputError(f"{path} cannot be read ({error}). Copy or export it again.") from None
    if inverted and is_deep(upright):  # Pillow inverts only files of up to 8 bits.
        values = np.asarray(upright, np.float32)
        return Image.fromarray(values.max() - values)
    return upright


def is_deep(image: Image.Image) -> bool:
    """Whether `image` has more than 8 bits, which Pillow's conversions would clip."""
    return image.mode.startswith(("I", "F"))


def grey(image: Image.Image) -> np.ndarray:
    if is_deep(image) or image.mode == "L":
        return np.asarray(image)
    return np.asarray(image.convert("RGBA").convert("L"))
