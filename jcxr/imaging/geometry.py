"""Resampling. Points are (x, y), with the image's corner, not a pixel's centre, at the origin."""

import math

import numpy as np
from PIL import Image

from jcxr.imaging.morphology import Box, bounding_box

_GAP = 3
_MAX_GROWTH = 4  # Of a half-resized picture, over the larger of the first and the last.


def resize(image: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Bilinear, antialiased resize of a float32 or uint8 `image` (H, W) to `shape` (H, W).

    For speed, a far larger one is first averaged in blocks, down to about three times `shape`.
    """
    height, width = image.shape
    rows = height // (_GAP * shape[0]) if image.dtype == np.float32 else 0
    if rows > 1:  # In NumPy, since Pillow would begin with a copy.
        whole = height - height % rows
        rest = [image[whole:].mean(0, keepdims=True)] if whole < height else []
        image = np.concatenate([image[:whole].reshape(-1, rows, width).mean(1), *rest])
    box = (0, 0, width, height / max(rows, 1))
    return _resample(image, shape, box, _GAP)


def _resample(
    image: np.ndarray,
    shape: tuple[int, ...],
    box: tuple[float, float, float, float],
    gap: float | None = None,
) -> np.ndarray:
    """Resizes the `box` (left, top, right, bottom) of `image`, in memory that grows with pixels.

    Pillow changes the width first, so on the way to a long thin `shape` it would hold every old
    row at the new width. There the height goes first.
    """
    (old_height, old_width), (height, width) = image.shape, shape
    left, top, right, bottom = box
    picture, bilinear = Image.fromarray(image), Image.Resampling.BILINEAR
    if old_height * width > _MAX_GROWTH * max(image.size, height * width):
        picture = picture.resize((old_width, height), bilinear, (0, top, old_width, bottom), gap)
        top, bottom = 0, height
    return np.asarray(picture.resize((width, height), bilinear, (left, top, right, bottom), gap))


def bilinear_weights(old: int, new: int, start: float = 0, stop: float = 1) -> np.ndarray:
    """Weights (new, old) for pixels that span `start` to `stop`, as shares of the old line.

    Those that lie past its ends are zero.
    """
    shares = start + (stop - start) * (np.arange(new)[:, None] + 0.5) / new
    places = np.clip(shares * old - 0.5, 0, old - 1)
    return np.maximum(1 - np.abs(places - np.arange(old)), 0) * ((shares > 0) & (shares < 1))


def reframe(planes: np.ndarray, source: Box, target: Box, size: int) -> np.ndarray:
    """`planes` (..., H, W), which show a film's box `source`, as squares that show `target`."""
    if source == target and planes.shape[-2:] == (size, size):
        return planes
    from scipy import sparse  # Most models need not wait for it.

    rows, columns = (
        bilinear_weights(
            side,
            size,
            *((end - old.start) / (old.stop - old.start) for end in (new.start, new.stop)),
        )
        for side, old, new in zip(planes.shape[-2:], source, target, strict=True)
    )
    flat = planes.reshape(-1, *planes.shape[-2:])
    # Sparse, since BLAS would start threads of its own beside those that work on other films.
    rows, columns = (sparse.csr_array(weights, dtype=np.float32) for weights in (rows, columns))
    moved = np.stack([rows @ (columns @ plane.T).T for plane in flat])
    return moved.reshape(*planes.shape[:-2], size, size)


def above_zero(plane: np.ndarray, canvas: np.ndarray) -> None:
    """Marks, on a blank `canvas`, where `resize(plane, canvas.shape)` is positive.

    Only the part that holds any is resized.
    """
    spans, ends = [], []
    for found, old, new in zip(bounding_box(plane > 0), plane.shape, canvas.shape, strict=True):
        if found.stop == 0:
            return
        first, last = max((found.start - 1) * new // old, 0), (found.stop + 1) * new // old + 1
        spans.append(slice(first, min(last, new)))
        ends.append((first * old / new, min(last, new) * old / new))
    part, ((top, bottom), (left, right)) = canvas[*spans], ends
    np.greater(_resample(plane, part.shape, (left, top, right, bottom)), 0, out=part)


def coverage(mask: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """How much of each pixel of `shape` a boolean `mask` covers, from 0 to 255."""
    return resize(mask.astype(np.uint8) * np.uint8(255), shape)


def shift(image: np.ndarray, right: int, down: int) -> np.ndarray:
    """Moves `image` (H, W) by whole pixels, and fills what is left with zeros."""

    def span(by: int) -> slice:
        return slice(by, None) if by >= 0 else slice(by)

    moved = np.zeros(image.shape, image.dtype)
    moved[span(down), span(right)] = image[span(-down), span(-right)]
    return moved


def move(image: np.ndarray, *, degrees: float = 0, right: float = 0, down: float = 0) -> np.ndarray:
    """Turns a float32 or uint8 `image` anticlockwise, then shifts it by shares of its sides."""
    offset = right * image.shape[1], down * image.shape[0]
    moved = Image.fromarray(image).rotate(degrees, Image.Resampling.BILINEAR, translate=offset)
    return np.asarray(moved)


def translation(x: float, y: float) -> np.ndarray:
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]], float)


def rotation(degrees: float) -> np.ndarray:
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])


def scaling(x: float, y: float) -> np.ndarray:
    return np.diag([x, y, 1.0])


def about_centre(matrix: np.ndarray, size: int) -> np.ndarray:
    return translation(size / 2, size / 2) @ matrix @ translation(-size / 2, -size / 2)
