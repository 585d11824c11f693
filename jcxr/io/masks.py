"""Masks to and from files. However one was saved, it is read as the same boolean array."""

from pathlib import Path

import imagecodecs
import numpy as np
from PIL import Image

from jcxr.errors import InputError
from jcxr.imaging.morphology import interior, rim_share
from jcxr.io import raster
from jcxr.io.files import write_bytes

COLOUR = 1 << 24


def read_mask(path: str) -> np.ndarray:
    """True where a pixel is more than half as strongly marked as the strongest."""
    image = raster.decode(path)
    strength = _palette_strength(image) if image.mode == "P" else _strength(image)
    top = strength.max()
    if not ((marked := strength > 0) & (strength < top)).any():
        return marked  # It is black and white, as most are.
    if _is_label_map(strength):
        raise InputError(
            f"{path} holds several labels, not one mask. Save each structure in its own folder."
        )
    return strength > top / 2


def read_labels(path: str) -> np.ndarray:
    """A label map's integers: grey levels or palette indices, or else colours as 0x1RRGGBB.

    Black and transparent pixels are 0.
    """
    image = raster.decode(path)
    if raster.is_deep(image) or image.mode in ("1", "L", "P"):
        return np.rint(np.asarray(image, np.float32)).astype(np.int32)
    red, green, blue, alpha = (np.asarray(band, np.int32) for band in image.convert("RGBA").split())
    is_grey = np.array_equal(red, green) and np.array_equal(red, blue)
    labels = red if is_grey else COLOUR | red << 16 | green << 8 | blue
    return np.where((alpha > 0) & (labels != COLOUR), labels, 0)


def encode_mask(mask: np.ndarray) -> bytes:
    """Encodes a boolean (H, W) mask as a PNG of 0 and 255."""
    return _encode(np.multiply(mask, 255, dtype=np.uint8, order="C"), imagecodecs.PNG.FILTER.NONE)


def encode_greys(image: np.ndarray, dtype: type = np.uint8) -> bytes:
    """Encodes an (H, W) image, which runs from 0 to 1, as a PNG that uses all of `dtype`."""
    greys = image * np.float32(np.iinfo(dtype).max) + np.float32(0.5)
    return _encode(greys.astype(dtype, order="C"), imagecodecs.PNG.FILTER.UP)


def write_mask(path: Path, mask: np.ndarray) -> None:
    """Writes `encode_mask(mask)` to `path`."""
    write_bytes(path, encode_mask(mask), sync=False)


def write_greys(path: Path, image: np.ndarray, dtype: type = np.uint8) -> None:
    """Writes `encode_greys(image, dtype)` to `path`."""
    write_bytes(path, encode_greys(image, dtype), sync=False)


def _encode(greys: np.ndarray, row_filter: int) -> bytes:
    """Pillow would take twice as long, in trying filters that gain nothing."""
    options = {"filter": row_filter, "strategy": imagecodecs.PNG.STRATEGY.RLE}
    return bytes(imagecodecs.png_encode(greys, 1, **options))


def read_greys(path: str) -> np.ndarray:
    """What `write_greys` wrote in 8 bits."""
    return raster.grey(raster.decode(path)) / np.float32(255)


def _strength(image: Image.Image) -> np.ndarray:
    """Brightness in any colour, as far as it is opaque."""
    if raster.is_deep(image) or image.mode in ("1", "L"):
        return np.asarray(image)
    red, green, blue, alpha = map(np.asarray, image.convert("RGBA").split())
    colour = np.maximum(np.maximum(red, green), blue)
    if np.ptp(colour) and not np.ptp(alpha):
        return colour
    shown = colour.astype(np.uint16) * alpha
    return alpha if np.ptp(alpha) and not shown.any() else shown  # Black paint on a clear sheet.


def _palette_strength(image: Image.Image) -> np.ndarray:
    """Indices or colours, whichever makes the rim background.

    Labelling tools keep index 0 for the background, in any colour; image editors keep the colours
    and number them in any order.
    """
    colours, indices = _strength(image), np.asarray(image)
    readings = (colours, indices) if np.ptp(colours) else (indices, colours)
    return min(readings, key=lambda strength: rim_share(strength > 0))


def _is_label_map(strength: np.ndarray) -> bool:
    """Whether some level between the extremes fills an area, where a soft edge would be a line."""
    top = strength.max()
    between = strength[(strength > 0.02 * top) & (strength < 0.9 * top)]
    if not between.size:
        return False
    levels, counts = np.unique(between, return_counts=True)
    filled = interior(strength == levels[counts.argmax()])
    return bool(np.count_nonzero(filled) > 0.05 * np.count_nonzero(strength))
