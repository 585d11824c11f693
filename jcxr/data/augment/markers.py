"""Simulates what is burned into a film: side markers, words, and the shutters that hide them."""

import functools

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from jcxr.imaging.morphology import bounding_box, dilate, fill_rows

# They are drawn whatever the film's view, so that a network does not learn to read it from them.
_WORDS = ("L", "R", "L", "R", "AP", "PA", "PORTABLE", "SUPINE", "AP ERECT", "12/03/2019 08:41")


def add_markers(image: np.ndarray, lungs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Blanks some corners, and writes words on the film, which may be far brighter than it.

    Args:
        image: float32 (S, S), from 0 to 1, as is the result.
        lungs: boolean (S, S). No blanked corner covers much of them.
    """
    image = image.copy()
    if rng.random() < 0.6:
        _blank_corners(image, lungs, rng)
    if rng.random() < 0.25:  # What a contrast stretch leaves of a dim film beside a white label.
        image *= rng.uniform(0.5, 1)
    side = len(image)
    for _ in range(rng.integers(3)):
        word = _rendered(str(rng.choice(_WORDS)), max(round(side * rng.uniform(0.025, 0.08)), 4))
        top, left = (int(side * share) for share in (rng.beta(0.5, 2), 0.9 * rng.beta(0.4, 0.4)))
        patch = image[top : top + word.shape[0], left : left + word.shape[1]]
        ink = word[: patch.shape[0], : patch.shape[1]]
        shade = float(rng.random() < 0.8)
        if rng.random() < 0.4:
            patch[:] = 1 - shade
        patch += ink * (shade - patch)
    return image


def add_shutter(image: np.ndarray, lungs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Hides all but the chest and a margin round it, as tight collimation or an anonymiser does.

    Args:
        image: float32 (S, S), from 0 to 1, as is the result.
        lungs: boolean (S, S). If it is empty, nothing is hidden.
    """
    if not lungs.any():
        return image
    shown = fill_rows(lungs)
    if rng.random() < 0.4:
        shown[bounding_box(lungs)] = True
    if rng.random() < 0.7:  # The abdomen stays.
        shown = np.logical_or.accumulate(shown, axis=0)
    shown = dilate(shown, round(len(image) * rng.uniform(0.02, 0.1)))
    return np.where(shown, image, np.float32(rng.choice([0, 0, rng.random()])))


def _blank_corners(image: np.ndarray, lungs: np.ndarray, rng: np.random.Generator) -> None:
    """Paints boxes over the corners, where words are, as anonymisers do."""
    side = len(image)
    shade = rng.choice([0, 0, 1, rng.random()])
    for down, across in ((1, 1), (1, -1), (-1, 1), (-1, -1)):
        if rng.random() > (0.85 if down > 0 else 0.25):
            continue
        height, width = side * rng.uniform(0.12, 0.4, 2)
        corner, own_lungs = image[::down, ::across], lungs[::down, ::across]
        while own_lungs[: int(height), : int(width)].sum() > 0.02 * lungs.sum():
            height, width = 0.85 * height, 0.85 * width
        corner[: int(height), : int(width)] = shade


@functools.lru_cache(1024)
def _rendered(word: str, height: int) -> np.ndarray:
    """Returns a word's ink, from 0 to 1, with a small margin."""
    font = ImageFont.load_default(height)
    _, _, right, bottom = font.getbbox(word)
    canvas = Image.new("L", (int(right) + 4, int(bottom) + 3))
    ImageDraw.Draw(canvas).text((2, 0), word, 255, font)
    return np.asarray(canvas) / np.float32(255)
