"""Masks and measurements drawn on films, as pictures that a page can embed."""

import base64
import io
import itertools
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from PIL import Image, ImageDraw

from jcxr.evaluation.ctr import Measurement
from jcxr.imaging import contrast, geometry
from jcxr.imaging.morphology import interior
from jcxr.imaging.structures import Masks, Structures
from jcxr.io.film import Film

# From Okabe and Ito's palette, which most colour-blind readers can tell apart.
HIT, MISS, FALSE_MARK = "#0072b2", "#f0e442", "#d55e00"
PREDICTED, REFERENCE = "#f0e442", "#0072b2"
HEAT = "#ff3000"
_STRUCTURE_COLOURS = ("#56b4e9", "#009e73", "#d55e00", "#cc79a7", "#e69f00")

_SIDE = 448


def structure_colours(names: Iterable[str]) -> dict[str, str]:
    return dict(zip(Structures.of(names).names, itertools.cycle(_STRUCTURE_COLOURS)))


def errors(film: Film | None, predicted: np.ndarray, truth: np.ndarray) -> str:
    """Hits, misses and false marks of one structure."""
    picture = _canvas(film, truth.shape)
    layers = (
        (truth & predicted, HIT, 0.4),
        (truth & ~predicted, MISS, 0.85),
        (predicted & ~truth, FALSE_MARK, 0.85),
    )
    for mask, colour, opacity in layers:
        _paint(picture, geometry.coverage(mask, picture.size[::-1]) * opacity, colour)
    return _encode(picture)


def outlines(
    film: Film | None,
    masks: Masks,
    measured: Measurement | None,
    reference: Measurement | None = None,
    heat: Mapping[str, np.ndarray] = {},
) -> str:
    """The outline of each structure, over any `heat` map, and the two widths of each CTR."""
    shape = next(iter(masks.values())).shape
    picture = _canvas(film, shape)
    for plane in heat.values():
        _paint(picture, 130 * geometry.resize(_thinned(plane), picture.size[::-1]), HEAT)
    for name, colour in structure_colours(masks).items():
        small = geometry.coverage(_thinned(masks[name]), picture.size[::-1]) > 127
        _paint(picture, np.where(interior(interior(small)), 25, 230) * small, colour)
    for measurement, colour in ((reference, REFERENCE), (measured, PREDICTED)):
        if measurement:
            _draw_widths(
                picture, measurement, picture.width / shape[1], colour, lower=colour == REFERENCE
            )
    return _encode(picture)


def side_by_side(images: Sequence[np.ndarray]) -> str:
    """Pictures of one shape, on one grey scale."""
    small = _small(images[0].shape)
    return _encode(_grey(np.hstack([geometry.resize(_thinned(x), small) for x in images])))


def _canvas(film: Film | None, shape: tuple[int, ...]) -> Image.Image:
    pixels = _thinned(film.pixels) if film else np.zeros(_small(shape), np.float32)
    return _grey(geometry.resize(pixels, _small(shape)))


def _small(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(max(round(side * _SIDE / max(shape)), 1) for side in shape)


def _grey(pixels: np.ndarray) -> Image.Image:
    grey = contrast.stretch(pixels, 0.5)
    return Image.fromarray(np.rint(255 * grey).astype(np.uint8)).convert("RGB")


def _thinned(image: np.ndarray) -> np.ndarray:
    """Few enough of a large image's pixels to be quick, and enough for a small picture."""
    step = max(2 * min(image.shape) // (3 * _SIDE), 1)
    return image[step // 2 :: step, step // 2 :: step]


def _paint(picture: Image.Image, opacity: np.ndarray, colour: str) -> None:
    picture.paste(colour, mask=Image.fromarray(opacity.astype(np.uint8)))


def _draw_widths(
    picture: Image.Image, measurement: Measurement, scale: float, colour: str, *, lower: bool
) -> None:
    """Each width is a level line, with a tick from each end to the pixel that sets it."""
    draw = ImageDraw.Draw(picture)
    heart_level = scale * (measurement.heart.left[1] + measurement.heart.right[1]) / 2
    chest_level = scale * max(measurement.chest.left[1], measurement.chest.right[1])
    chest_level = min(max(chest_level, heart_level + 24), picture.height - 16)
    for span, level in ((measurement.heart, heart_level), (measurement.chest, chest_level)):
        level += 8 * lower
        ends = [(scale * (x + 0.5), scale * (y + 0.5)) for x, y in span]
        draw.line([(x, level) for x, _ in ends], colour, 2)
        for x, y in ends:
            draw.line([(x, min(y, level - 5)), (x, max(y, level + 5))], colour, 1)


def _encode(picture: Image.Image) -> str:
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=88, subsampling=0)
    return data_uri("image/jpeg", file.getvalue())


def data_uri(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
