"""Resizes and moves images, and builds affine matrices.

Points are (x, y), with the image's corner, not a pixel's centre, at the origin.
"""

import math

import numpy as np
from PIL import Image

from jcxr.imaging.interpolation import bilinear_weights
from jcxr.imaging.morphology import Box, bounding_box
from jcxr.imaging.runs import Runs

_REDUCING_GAP = 3  # Block averaging stops at about this multiple of the new size.
_MAX_GROWTH = 4  # The size allowed to a half-resized image, over the larger of input and output.


def resize(image: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Resizes a float32 or uint8 `image` (H, W) to `shape`, bilinearly and with antialiasing.

    For speed, a far larger image is first averaged in blocks, down to about three times `shape`.
    """
    old_height, old_width = image.shape
    height, width = shape
    block_height = old_height // (_REDUCING_GAP * height) if image.dtype == np.float32 else 0
    if block_height > 1:  # In NumPy, since Pillow would begin with a copy.
        image = _average_rows(image, block_height)
    box = (0, 0, old_width, old_height / max(block_height, 1))
    bilinear = Image.Resampling.BILINEAR
    picture = Image.fromarray(image)
    # Pillow changes the width first, so on the way to a long thin `shape` it would hold every old
    # row at the new width. There the height goes first.
    if len(image) * width > _MAX_GROWTH * max(image.size, height * width):
        picture = picture.resize((old_width, height), bilinear, box, _REDUCING_GAP)
        box = (0, 0, old_width, height)
    return np.asarray(picture.resize((width, height), bilinear, box, _REDUCING_GAP))


def _average_rows(image: np.ndarray, block_height: int) -> np.ndarray:
    """Averages each block of rows into one row. The last block may be shorter."""
    height, width = image.shape
    blocks = height // block_height
    divisible = blocks * block_height
    means = np.empty((math.ceil(height / block_height), width), np.float32)
    image[:divisible].reshape(blocks, block_height, width).sum(1, out=means[:blocks])
    means[:blocks] *= 1 / block_height
    if divisible < height:
        means[-1] = image[divisible:].mean(0)
    return means


def reframe(planes: np.ndarray, source: Box, target: Box, size: int) -> np.ndarray:
    """Resamples planes that show one box of a film into squares that show another.

    Args:
        planes: (..., H, W), at any resolution.
        source: the box that `planes` show, in the film's pixels.
        target: the box to show, in the film's pixels.
        size: the side of the result.

    Returns:
        (..., size, size), which is zero wherever `target` lies outside `source`.
    """
    height, width = planes.shape[-2:]
    if source == target and height == width == size:
        return planes
    from scipy import sparse  # Most models need not wait for it.

    def axis_weights(length: int, old: slice, new: slice) -> sparse.csr_array:
        start = (new.start - old.start) / (old.stop - old.start)
        stop = (new.stop - old.start) / (old.stop - old.start)
        # Sparse, since BLAS would start threads of its own beside those that work on other films.
        return sparse.csr_array(bilinear_weights(length, size, start, stop), dtype=np.float32)

    row_weights = axis_weights(height, source[0], target[0])
    column_weights = axis_weights(width, source[1], target[1])
    flat = planes.reshape(-1, height, width)
    resampled = np.stack([row_weights @ (column_weights @ plane.T).T for plane in flat])
    return resampled.reshape(*planes.shape[:-2], size, size)


def positive_runs(plane: np.ndarray, shape: tuple[int, ...]) -> Runs:
    """Returns the runs of `resize(plane, shape) > 0`.

    To enlarge, it interpolates only down the columns of the positive values' bounding box. Along
    each row, a run ends where the straight line between two of those columns crosses zero.
    """
    (old_height, old_width), (height, width) = plane.shape, shape
    if height < old_height or width < old_width:
        return Runs.of(resize(plane, shape) > 0)
    box_rows, box_columns = bounding_box(plane > 0)
    left = max(box_columns.start - 1, 0)
    part = plane[:, left : box_columns.stop + 1]

    # The new rows' places on the old grid, whose pixels' centres are the whole numbers.
    places = ((np.arange(height) + 0.5) * old_height / height - 0.5).clip(0, old_height - 1)
    rows = np.flatnonzero((places > box_rows.start - 1) & (places < box_rows.stop))
    above = places[rows].astype(int)
    lines = part[above]
    weights = (places[rows] - above).astype(np.float32)[:, None]
    lines += weights * (part[np.minimum(above + 1, old_height - 1)] - lines)
    runs = Runs.of(lines > 0)

    def crossings(after: np.ndarray) -> np.ndarray:
        """Finds on the new grid where each line is zero, just before its old column `after`."""
        inner = after.clip(1, lines.shape[1] - 1)
        first, second = lines[runs.rows, inner - 1], lines[runs.rows, inner]
        with np.errstate(divide="ignore", invalid="ignore"):  # Those at the frame are replaced.
            found = (left + inner - 0.5 + first / (first - second)) * width / old_width - 0.5
        return np.where(after == 0, -1, np.where(after == lines.shape[1], width, found))

    starts, stops = np.floor(crossings(runs.starts)) + 1, np.ceil(crossings(runs.stops))
    return Runs(rows[runs.rows], starts.astype(int), stops.astype(int)).where(stops > starts)


def coverage(mask: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Resizes a boolean `mask` to `shape`, as how much of each pixel it covers: uint8, 0 to 255."""
    return resize(mask.astype(np.uint8) * np.uint8(255), shape)


def shift(image: np.ndarray, right: int, down: int) -> np.ndarray:
    """Moves `image` (H, W) by whole pixels, and fills what it uncovers with zeros."""

    def span(offset: int) -> slice:
        return slice(offset, None) if offset >= 0 else slice(offset)

    moved = np.zeros(image.shape, image.dtype)
    moved[span(down), span(right)] = image[span(-down), span(-right)]
    return moved


def rotate_and_shift(
    image: np.ndarray, *, degrees: float = 0, right: float = 0, down: float = 0
) -> np.ndarray:
    """Rotates an image about its centre and then shifts it, with zeros for what it uncovers.

    Args:
        image: (H, W), float32 or uint8.
        degrees: anticlockwise.
        right: as a fraction of the width.
        down: as a fraction of the height.
    """
    offset = right * image.shape[1], down * image.shape[0]
    moved = Image.fromarray(image).rotate(degrees, Image.Resampling.BILINEAR, translate=offset)
    return np.asarray(moved)


def translation(x: float, y: float) -> np.ndarray:
    """Returns the 3x3 matrix that moves a point (x, y, 1) right by `x` and down by `y`."""
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]], float)


def rotation(degrees: float) -> np.ndarray:
    """Returns the 3x3 matrix that rotates points about the origin, clockwise with y downwards."""
    cos = math.cos(math.radians(degrees))
    sin = math.sin(math.radians(degrees))
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])


def scaling(x: float, y: float) -> np.ndarray:
    """Returns the 3x3 matrix that scales points about the origin, by a factor for each axis."""
    return np.diag([x, y, 1.0])


def about_centre(matrix: np.ndarray, size: int) -> np.ndarray:
    """Returns a 3x3 `matrix` changed to act about the centre of a square of `size` pixels."""
    return translation(size / 2, size / 2) @ matrix @ translation(-size / 2, -size / 2)
