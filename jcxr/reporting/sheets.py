"""Lays out small titled images on one contact sheet."""

import math
from collections.abc import Mapping

import numpy as np
from PIL import Image, ImageDraw

from jcxr.imaging import contrast, geometry

_MAX_COLUMNS = 5
# Lengths in pixels.
_TILE_SIDE = 256
_TITLE_HEIGHT = 26
_MARGIN = 2


def contact_sheet(pictures: Mapping[str, np.ndarray]) -> np.ndarray:
    """Lays out grey (H, W) `pictures` in a grid of square tiles, each under its numbered title.

    Returns:
        A float32 grey image from 0 to 1. Each tile is stretched over that whole range.
    """
    rows = math.ceil(len(pictures) / _MAX_COLUMNS)
    columns = math.ceil(len(pictures) / rows)
    cell_width = _TILE_SIDE + 2 * _MARGIN
    cell_height = _TILE_SIDE + _TITLE_HEIGHT
    sheet = Image.new("L", (columns * cell_width, rows * cell_height), 255)
    for index, (title, picture) in enumerate(pictures.items()):
        row, column = divmod(index, columns)
        x = column * cell_width + _MARGIN
        y = row * cell_height
        tile = geometry.resize(picture.astype(np.float32), (_TILE_SIDE, _TILE_SIDE))
        greys = (255 * contrast.stretch(tile)).astype(np.uint8)
        sheet.paste(Image.fromarray(greys), (x, y + _TITLE_HEIGHT - _MARGIN))
        ImageDraw.Draw(sheet).text((x, y + 4), f"{index + 1}. {title}", 0, font_size=15)
    return np.asarray(sheet) / np.float32(255)
