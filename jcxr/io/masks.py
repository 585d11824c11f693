"""Masks to and from files. However one was saved, it is read as the same boolean array."""

from pathlib import Path

import imagecodecs
import numpy as np
from PIL import Image

from jcxr.errors import InputError
from jcxr.imaging.morphology import border_fraction, eroded, interior
from jcxr.io import raster
from jcxr.io.files import write_bytes

COLOUR = 1 << 24

_FAINT = 0.02  # A share of the strongest level, below which a background counts as black.
_FEW_COLOURS = 32
_FEW_LEVELS = 8


def read_mask(path: str) -> np.ndarray:
    """Reads a mask, which is true where a pixel is over half as strongly marked as the strongest.

    Raises:
        InputError: if it holds several labels or colours, or its background is not black.
    """
    image = raster.decode(path)
    if image.mode == "1":
        return np.asarray(image) > 0
    by_index = image.mode == "P" and _is_read_by_index(image)
    strength = np.asarray(image) if by_index else _strength(image)
    is_grey = raster.is_deep(image) or image.mode == "L"
    top, least = strength.max(), strength.min()
    if not np.isfinite(top):
        raise InputError(f"{path} holds NaN or infinite pixels. Replace them with numbers.")
    # In grey, a mask that reaches the rim may be a model's own, and is left to `check`.
    is_all_marked = is_grey and least == top and top in (1, 255, 65535)
    has_bright_rim = not is_grey and border_fraction(strength > top / 2) > 0.9
    if has_bright_rim or (least > _FAINT * top and not is_all_marked):
        raise InputError(
            f"{path} has a background that is not black, as from a colour map. Save it with the "
            "structure white and the background black."
        )
    is_binary = not ((marked := strength > 0) & (strength < top)).any()
    has_colours = not is_grey and not by_index and _has_several_colours(image)
    if has_colours or (not is_binary and (by_index or _is_label_map(strength))):
        raise InputError(
            f"{path} holds several labels or colours, not one mask. Save each structure in its "
            "own folder, or import it as a labelmap."
        )
    return marked if is_binary else strength > top / 2


def read_labels(path: str) -> np.ndarray:
    """A label map's integers: grey levels or palette indices, or else colours as 0x1RRGGBB.

    Transparent pixels are 0. So are black ones, unless they are all the paint on a clear sheet.
    """
    image = raster.decode(path)
    if raster.is_deep(image) or image.mode in ("1", "L", "P"):
        return np.rint(np.asarray(image, np.float32)).astype(np.int32)
    red, green, blue, alpha = (np.asarray(band, np.int32) for band in image.convert("RGBA").split())
    is_grey = np.array_equal(red, green) and np.array_equal(red, blue)
    labels = red if is_grey else COLOUR | red << 16 | green << 8 | blue
    labels = np.where((alpha > 0) & (labels != COLOUR), labels, 0)
    return np.where(alpha > 0, COLOUR, 0) if not labels.any() and not alpha.all() else labels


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


def _is_read_by_index(image: Image.Image) -> bool:
    """Tells whether a palette's indices, rather than its colours, make the rim background.

    Labelling tools keep index 0 for the background, in any colour; image editors keep the colours
    and number them in any order.
    """
    colours, indices = _strength(image), np.asarray(image)
    by_colour, by_index = border_fraction(colours > 0), border_fraction(indices > 0)
    return by_index < by_colour or (by_index == by_colour and not np.ptp(colours))


def _has_several_colours(image: Image.Image) -> bool:
    """Tells whether what is marked has more than one hue. A soft edge keeps the hue of its mask."""
    image = image.convert("RGBA")
    listed = image.getcolors(_FEW_COLOURS)
    pixels = np.array([[colour for _, colour in listed]] if listed else image)
    value = pixels[..., :3].max(-1) * (pixels[..., 3] > 0)
    strong = value > 0.25 * value.max()
    if not strong.any():
        return False
    hues = pixels[strong][:, :3] / value[strong][:, None]
    distance = np.abs(hues - np.median(hues, 0)).max(-1)
    if listed:
        return bool(distance.max() > 0.05)
    # Lossy compression tints the edges, so another hue must fill an area.
    other = np.zeros_like(strong)
    other[strong] = distance > 0.2
    return bool(eroded(other, 2).any())


def _is_label_map(strength: np.ndarray) -> bool:
    """Whether some level between the extremes fills an area, where a soft edge would be a line."""
    top = strength.max()
    if strength.dtype.kind != "f" and top < _FEW_LEVELS:  # These are numbers, and not shades.
        return True
    levels = np.unique(strength[(strength > 0) & (strength < top)])
    if len(levels) < _FEW_LEVELS:  # Nothing has blurred it, so even a small area is a label.
        solid = [level for level in levels if interior(strength == level).any()]
        return any(
            border_fraction(strength == level) < 0.5 or level > _FAINT * top for level in solid
        )
    between = strength[(strength > _FAINT * top) & (strength < 0.9 * top)]
    if not between.size:
        return False
    levels, counts = np.unique(between, return_counts=True)
    filled = interior(strength == levels[counts.argmax()])
    return bool(np.count_nonzero(filled) > 0.05 * np.count_nonzero(strength))
