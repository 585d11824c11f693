"""Reads and writes masks. However one was saved, it is read as the same boolean array."""

from pathlib import Path

import imagecodecs
import numpy as np
from PIL import Image

from jcxr.errors import InputError
from jcxr.imaging.morphology import border_fraction, erode, interior
from jcxr.io import raster
from jcxr.io.files import write_bytes

COLOUR_FLAG = 1 << 24  # Set in the labels that stand for colours: 0x1RRGGBB.

_FAINT = 0.02  # The fraction of the strongest level, below which a background counts as black.
_MAX_FLAT_COLOURS = 32  # More than these come from soft edges or lossy compression.
_MIN_BLURRED_LEVELS = 8  # Fewer grey levels than these are labels, and not a soft edge.


def read_mask(path: str) -> np.ndarray:
    """Reads one structure's mask from a picture in grey, in colour, with a palette or with alpha.

    Returns:
        Boolean (H, W), true where a pixel is over half as strongly marked as the strongest.

    Raises:
        InputError: if it holds several labels or colours, or its background is not black.
    """
    image = raster.decode(path)
    if image.mode == "1":
        return np.asarray(image) > 0
    by_index = image.mode == "P" and _is_read_by_index(image)
    strength = np.asarray(image) if by_index else _strength(image)
    is_grey = raster.is_deep(image) or image.mode == "L"
    highest = strength.max()
    if not np.isfinite(highest):
        raise InputError(f"{path} holds NaN or infinite pixels. Replace them with numbers.")
    if not _has_black_background(strength, highest, is_grey=is_grey):
        raise InputError(
            f"{path} has a background that is not black, as from a colour map. Save it with the "
            "structure white and the background black."
        )
    marked = strength > 0
    is_binary = not (marked & (strength < highest)).any()
    has_colours = not is_grey and not by_index and _has_several_colours(image)
    if has_colours or (not is_binary and (by_index or _is_label_map(strength))):
        raise InputError(
            f"{path} holds several labels or colours, not one mask. Save each structure in its "
            "own folder, or import it as a labelmap."
        )
    return marked if is_binary else strength > highest / 2


def read_labels(path: str) -> np.ndarray:
    """Reads a label map as integers (H, W): grey levels, palette indices or colours.

    A colour becomes 0x1RRGGBB; see `COLOUR_FLAG`. Transparent pixels are 0. So are black ones,
    unless the picture is only black on a transparent background.
    """
    image = raster.decode(path)
    if raster.is_deep(image) or image.mode in ("1", "L", "P"):
        return np.rint(np.asarray(image, np.float32)).astype(np.int32)
    red, green, blue, alpha = (np.asarray(band, np.int32) for band in image.convert("RGBA").split())
    is_grey = np.array_equal(red, green) and np.array_equal(red, blue)
    labels = red if is_grey else COLOUR_FLAG | red << 16 | green << 8 | blue
    labels = np.where((alpha > 0) & (labels != COLOUR_FLAG), labels, 0)
    is_black_on_transparent = not labels.any() and not alpha.all()
    return np.where(alpha > 0, COLOUR_FLAG, 0) if is_black_on_transparent else labels


def encode_mask(mask: np.ndarray) -> bytes:
    """Encodes a boolean (H, W) mask as a PNG of 0 and 255."""
    greys = np.negative(np.asarray(mask, bool).view(np.uint8), order="C")  # In bytes, -1 is 255.
    return _encode_png(greys, imagecodecs.PNG.FILTER.NONE)


def encode_greys(image: np.ndarray, dtype: type = np.uint8) -> bytes:
    """Encodes an (H, W) image, which runs from 0 to 1, as a PNG that uses all of `dtype`."""
    greys = image * np.float32(np.iinfo(dtype).max) + np.float32(0.5)
    return _encode_png(greys.astype(dtype, order="C"), imagecodecs.PNG.FILTER.UP)


def write_mask(path: Path, mask: np.ndarray) -> None:
    """Writes a boolean (H, W) mask atomically, as a PNG of 0 and 255."""
    write_bytes(path, encode_mask(mask), sync=False)


def write_greys(path: Path, image: np.ndarray, dtype: type = np.uint8) -> None:
    """Writes an (H, W) image from 0 to 1 atomically, as a PNG that uses all of `dtype`."""
    write_bytes(path, encode_greys(image, dtype), sync=False)


def read_greys(path: str) -> np.ndarray:
    """Reads an 8-bit picture from `write_greys` as float32 (H, W) from 0 to 1, unstretched."""
    return raster.grey(raster.decode(path)) / np.float32(255)


def _encode_png(greys: np.ndarray, row_filter: int) -> bytes:
    """Encodes with one given filter. Pillow takes twice as long, trying some that gain nothing."""
    strategy = imagecodecs.PNG.STRATEGY.RLE
    return bytes(imagecodecs.png_encode(greys, 1, filter=row_filter, strategy=strategy))


def _has_black_background(strength: np.ndarray, highest: float, *, is_grey: bool) -> bool:
    """Tells whether what is unmarked is black, which it is not under a colour map.

    A grey mask that fills the border, or the whole picture, may be a model's own. It passes here,
    and is left to `jcxr check`.
    """
    lowest = strength.min()
    if is_grey and lowest == highest and highest in (1, 255, 65535):
        return True
    if not is_grey and border_fraction(strength > highest / 2) > 0.9:
        return False
    return not lowest > _FAINT * highest


def _strength(image: Image.Image) -> np.ndarray:
    """Returns how strongly each pixel is marked: its brightest channel, weighted by alpha."""
    if raster.is_deep(image) or image.mode in ("1", "L"):
        return np.asarray(image)
    red, green, blue, alpha = map(np.asarray, image.convert("RGBA").split())
    colour = np.maximum(np.maximum(red, green), blue)
    if np.ptp(colour) and not np.ptp(alpha):
        return colour
    visible = colour.astype(np.uint16) * alpha
    is_black_on_transparent = np.ptp(alpha) and not visible.any()
    return alpha if is_black_on_transparent else visible


def _is_read_by_index(image: Image.Image) -> bool:
    """Tells whether a palette's indices, rather than its colours, make the border background.

    Labelling tools keep index 0 for the background, in any colour; image editors keep the colours
    and number them in any order.
    """
    strength = _strength(image)
    border_by_colour = border_fraction(strength > 0)
    border_by_index = border_fraction(np.asarray(image) > 0)
    if border_by_index == border_by_colour:
        return not np.ptp(strength)
    return border_by_index < border_by_colour


def _has_several_colours(image: Image.Image) -> bool:
    """Tells whether what is marked has more than one hue. A soft edge keeps the hue of its mask."""
    image = image.convert("RGBA")
    counted = image.getcolors(_MAX_FLAT_COLOURS)  # It is None if there are more.
    palette = [colour for _, colour in counted or ()]
    pixels = np.array([palette] if counted else image)
    brightness = pixels[..., :3].max(-1) * (pixels[..., 3] > 0)
    strong = brightness > 0.25 * brightness.max()
    if not strong.any():
        return False
    hues = pixels[strong][:, :3] / brightness[strong][:, None]
    distance = np.abs(hues - np.median(hues, 0)).max(-1)
    if counted:
        return bool(distance.max() > 0.05)
    # Lossy compression tints the edges, so another hue must fill an area.
    has_other_hue = np.zeros_like(strong)
    has_other_hue[strong] = distance > 0.2
    return bool(erode(has_other_hue, 2).any())


def _is_label_map(strength: np.ndarray) -> bool:
    """Tells whether a level between the extremes fills an area, where a soft edge is a line."""
    highest = strength.max()
    if strength.dtype.kind != "f" and highest < _MIN_BLURRED_LEVELS:  # Numbers, and not shades.
        return True
    levels = np.unique(strength[(strength > 0) & (strength < highest)])
    if len(levels) < _MIN_BLURRED_LEVELS:  # Nothing has blurred it, so a small area is a label too.
        for level in levels:
            area = strength == level
            if interior(area).any() and (level > _FAINT * highest or border_fraction(area) < 0.5):
                return True
        return False
    between = strength[(strength > _FAINT * highest) & (strength < 0.9 * highest)]
    if not between.size:
        return False
    levels, counts = np.unique(between, return_counts=True)
    filled = interior(strength == levels[counts.argmax()])
    return bool(np.count_nonzero(filled) > 0.05 * np.count_nonzero(strength))
