"""Draws masks and measurements on films.

The `draw_` functions return PIL images. The others return small JPEGs as data URIs, for reports
to embed. Importing this module loads neither Matplotlib nor Jinja.
"""

import base64
import io
import itertools
import numbers
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from PIL import Image, ImageDraw

from jcxr.errors import InputError
from jcxr.evaluation.ctr import Measurement
from jcxr.imaging import contrast, geometry
from jcxr.imaging.morphology import bounding_box, interior
from jcxr.imaging.structures import CHEST, Masks, Structures
from jcxr.io.film import Film

# Colours from Okabe and Ito's palette, which most colour-blind readers can tell apart.
TRUE_POSITIVE = "#0072b2"
FALSE_NEGATIVE = "#f0e442"
FALSE_POSITIVE = "#d55e00"
PREDICTED = "#f0e442"
REFERENCE = "#0072b2"
_STRUCTURE_COLOURS = ("#56b4e9", "#009e73", "#d55e00", "#cc79a7", "#e69f00")

HEAT = "#ff3000"

# Opacities, out of 255.
_HEAT_OPACITY = 130
_FILL_OPACITY = 25
_OUTLINE_OPACITY = 230

_CLIP_PERCENT = 0.5  # Of a film's pixels, at each end of its grey scale.
_SAMPLE_SHAPE = (64, 64)  # A film's grey range is judged from a few times this many pixels.
_REPORT_SIDE = 448  # The longest side of a report's images, in pixels.


def structure_colours(names: Iterable[str]) -> dict[str, str]:
    """Assigns a colour to each structure that is outlined.

    A union of two others is not, and nor is `CHEST` beside the lungs, whose outlines it would hide.
    """
    structures = Structures.of(names)
    hidden = CHEST if "lungs" in structures.supervised else None
    outlined = [name for name in structures.names if name != hidden]
    return dict(zip(outlined, itertools.cycle(_STRUCTURE_COLOURS)))


def draw_prediction(
    film: Film | None,
    masks: Masks,
    measurement: Measurement | None,
    heat: Mapping[str, np.ndarray],
    *,
    longest_side: int | None = None,
    reference: Measurement | None = None,
) -> Image.Image:
    """Draws heat maps, the outline of each structure and the CTR's two widths on a film.

    Args:
        film: the background, or None for black.
        masks: boolean (H, W) masks by structure, on the film's grid.
        measurement: the CTR whose widths to draw, if any.
        heat: float32 (H, W) heat maps from 0 to 1, by lesion.
        longest_side: that of the result, in pixels. By default it is the film's own.
        reference: a second CTR, to draw just below the first in another colour.

    Returns:
        An RGB image. Its lines are thicker the larger it is.

    Raises:
        InputError: if `longest_side` is not a positive integer.
    """
    film_shape = film.pixels.shape if film and not masks else next(iter(masks.values())).shape
    shape = _scaled_shape(film_shape, longest_side)
    image = _background(film, shape)
    for heat_map in heat.values():
        _paint(image, _HEAT_OPACITY * _resize(heat_map, shape), HEAT)
    for name, colour in structure_colours(masks).items():
        _draw_outline(image, _resize_mask(masks[name], shape), colour)
    scale = image.width / film_shape[1]
    if reference:
        _draw_widths(image, reference, scale, REFERENCE, offset=_scaled_length(8, image))
    if measurement:
        _draw_widths(image, measurement, scale, PREDICTED, offset=0)
    return image


def draw_side_by_side(
    images: Sequence[np.ndarray], *, longest_side: int | None = None
) -> Image.Image:
    """Draws grey images in a row, on one grey scale.

    Args:
        images: float32 (H, W), all of one shape.
        longest_side: that of each panel, in pixels. By default it is the images' own.

    Returns:
        An RGB image, as wide as all the panels together.

    Raises:
        InputError: if `longest_side` is not a positive integer.
    """
    shape = _scaled_shape(images[0].shape, longest_side)
    row = np.hstack([_resize(image, shape) for image in images])
    return Image.fromarray(_to_bytes(row, *contrast.grey_range(row, _CLIP_PERCENT))).convert("RGB")


def add_caption(image: Image.Image, words: str) -> None:
    """Writes `words` into the bottom left corner of `image`."""
    size = _scaled_length(12, image)
    corner = size // 2, image.height - size // 2
    ImageDraw.Draw(image).text(
        corner, words, PREDICTED, anchor="ld", font_size=size, stroke_width=1, stroke_fill="black"
    )


def errors_uri(film: Film | None, predicted: np.ndarray, truth: np.ndarray) -> str:
    """Returns a report's image of one mask's true positives, false negatives and false positives.

    `predicted` and `truth` are boolean (H, W). Without a film, the background is black.
    """
    shape = _scaled_shape(truth.shape, _REPORT_SIDE)
    image = _background(film, shape)
    layers = (
        (truth & predicted, TRUE_POSITIVE, 0.4),
        (truth & ~predicted, FALSE_NEGATIVE, 0.85),
        (predicted & ~truth, FALSE_POSITIVE, 0.85),
    )
    for mask, colour, opacity in layers:
        _paint(image, geometry.coverage(mask, shape) * opacity, colour)
    return _jpeg_uri(image)


def prediction_uri(
    film: Film | None,
    masks: Masks,
    measured: Measurement | None,
    reference: Measurement | None = None,
    heat: Mapping[str, np.ndarray] = {},
) -> str:
    """Returns `draw_prediction` at a report's size, as a data URI."""
    image = draw_prediction(
        film, masks, measured, heat, longest_side=_REPORT_SIDE, reference=reference
    )
    return _jpeg_uri(image)


def side_by_side_uri(images: Sequence[np.ndarray]) -> str:
    """Returns `draw_side_by_side` at a report's size, as a data URI."""
    return _jpeg_uri(draw_side_by_side(images, longest_side=_REPORT_SIDE))


def data_uri(media_type: str, content: bytes) -> str:
    """Encodes a file's `content` as a URI that a page can embed."""
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def _scaled_shape(shape: tuple[int, ...], longest_side: int | None) -> tuple[int, ...]:
    """Scales `shape` to `longest_side`, if that is given, and keeps its aspect ratio."""
    if longest_side is None:
        return shape
    if not isinstance(longest_side, numbers.Integral) or longest_side < 1:
        raise InputError(
            f"longest_side is {longest_side!r}. Give a whole number of pixels, from 1 up, or None "
            "for the film's own size."
        )
    return tuple(max(round(side * int(longest_side) / max(shape)), 1) for side in shape)


def _scaled_length(pixels: int, image: Image.Image) -> int:
    """Converts a length on a report's image to one on `image`, of at least a pixel."""
    return max(round(pixels * max(image.size) / _REPORT_SIDE), 1)


def _background(film: Film | None, shape: tuple[int, ...]) -> Image.Image:
    if not film:
        return Image.new("RGB", (shape[1], shape[0]))
    pixels = _subsample(film.pixels, shape)
    sample = contrast.dim_labels(_subsample(pixels, _SAMPLE_SHAPE), _CLIP_PERCENT)
    greys = _to_bytes(pixels, *contrast.grey_range(sample, _CLIP_PERCENT))
    return Image.fromarray(geometry.resize(greys, shape)).convert("RGB")


def _to_bytes(pixels: np.ndarray, low: float, high: float) -> np.ndarray:
    """Maps grey levels from `low` to `high` onto uint8, and clips the others."""
    scaled = np.subtract(pixels, low, dtype=np.float32)
    scaled *= 255 / (float(high - low) or np.inf)
    return np.rint(scaled.clip(0, 255, out=scaled), out=scaled).astype(np.uint8)


def _resize_mask(mask: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Resizes a boolean mask: smoothly to enlarge it, and otherwise to its nearest pixels."""
    if max(shape) > max(mask.shape):
        return geometry.coverage(mask, shape) > 127
    picture = Image.fromarray(np.asarray(mask, bool).view(np.uint8))
    return np.asarray(picture.resize((shape[1], shape[0]), Image.Resampling.NEAREST)).view(bool)


def _resize(pixels: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return geometry.resize(_subsample(pixels, shape), shape)


def _subsample(pixels: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Skips rows and columns that a resize to a much smaller `shape` does not need, for speed."""
    step = max(2 * min(pixels.shape) // (3 * max(shape)), 1)
    return pixels[step // 2 :: step, step // 2 :: step]


def _draw_outline(image: Image.Image, mask: np.ndarray, colour: str) -> None:
    """Paints a boolean `mask` of the image's size: strongly along its edge, and faintly inside."""
    rows, columns = bounding_box(mask)
    inside = whole = mask[rows, columns]
    if not whole.size:
        return
    for _ in range(_scaled_length(2, image)):
        inside = interior(inside)
    opacity = whole * np.uint8(_OUTLINE_OPACITY) - inside * np.uint8(
        _OUTLINE_OPACITY - _FILL_OPACITY
    )
    _paint(image, opacity, colour, (int(columns.start), int(rows.start)))


def _paint(
    image: Image.Image, opacity: np.ndarray, colour: str, corner: tuple[int, int] = (0, 0)
) -> None:
    """Blends `colour` into `image` in place, by each pixel's `opacity` from 0 to 255.

    Args:
        corner: (x, y) on the image, of the first pixel of `opacity`.
    """
    image.paste(colour, corner, Image.fromarray(opacity.astype(np.uint8)))


def _draw_widths(
    image: Image.Image, measurement: Measurement, scale: float, colour: str, *, offset: int
) -> None:
    """Draws each width as a line along its axis, with a tick to each pixel that sets it.

    `scale` converts the film's coordinates to the image's. `offset` lowers the lines, in pixels.
    """
    cos, sin = measurement.chest.axis
    rotation = np.array([[cos, -sin], [sin, cos]])
    centre = np.array(image.size) / 2
    # From here on, x runs along the chest's own axis.
    heart, chest = (
        (scale * (np.array([*span]) + 0.5) - centre) @ rotation + centre
        for span in (measurement.heart, measurement.chest)
    )
    heart_y = heart[:, 1].mean()
    # The chest's line stays clear of the heart's, and inside the image.
    chest_y = max(chest[:, 1].max(), heart_y + _scaled_length(24, image))
    chest_y = min(chest_y, image.height - _scaled_length(16, image))

    def line(points: list[tuple[float, float]], width: int) -> None:
        on_image = (np.array(points) - centre) @ rotation.T + centre
        ImageDraw.Draw(image).line(on_image.ravel().tolist(), colour, _scaled_length(width, image))

    tick = _scaled_length(5, image)
    for ends, line_y in ((heart, heart_y + offset), (chest, chest_y + offset)):
        line([(x, line_y) for x, _ in ends], 2)
        for x, y in ends:
            line([(x, min(y, line_y - tick)), (x, max(y, line_y + tick))], 1)


def _jpeg_uri(image: Image.Image) -> str:
    file = io.BytesIO()
    image.save(file, "JPEG", quality=88, subsampling=0)
    return data_uri("image/jpeg", file.getvalue())
