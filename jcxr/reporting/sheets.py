"""Many small pictures, with their titles, on one sheet."""

import math
from collections.abc import Mapping

import numpy as np
from PIL import Image, ImageDraw

from jcxr.imaging import contrast, geometry

_SIDE, _TITLE, _ACROSS = 256, 26, 5


def contact_sheet(pictures: Mapping[str, np.ndarray]) -> np.ndarray:
    """Grey, from 0 to 1. Each picture is stretched over the whole range."""
    across = math.ceil(len(pictures) / (down := math.ceil(len(pictures) / _ACROSS)))
    sheet = Image.new("L", (across * (_SIDE + 4), down * (_SIDE + _TITLE)), 255)
    for index, (title, picture) in enumerate(pictures.items()):
        x, y = index % across * (_SIDE + 4) + 2, index // across * (_SIDE + _TITLE)
        small = contrast.stretch(geometry.resize(picture.astype(np.float32), (_SIDE, _SIDE)))
        sheet.paste(Image.fromarray((255 * small).astype(np.uint8)), (x, y + _TITLE - 2))
        ImageDraw.Draw(sheet).text((x, y + 4), f"{index + 1}. {title}", 0, font_size=15)
    return np.asarray(sheet) / np.float32(255)
