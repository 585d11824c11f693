"""Simulates disease that hides the heart's and the lungs' borders: effusion and consolidation.

The masks stay as they are, so a network learns to draw the true outlines beneath.
"""

import numpy as np

from jcxr.data.augment.textures import blurred, smooth_noise
from jcxr.imaging.geometry import resize
from jcxr.imaging.morphology import bounding_box, dilate, fill_rows

_GRID = 64  # Opacities are smooth, so they are drawn at this size.


def add_disease(image: np.ndarray, lungs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Fills part of the lungs with fluid or consolidation, up to the grey level of the heart.

    Args:
        image: float32 (S, S), from 0 to 1, as is the result.
        lungs: boolean (S, S), of both lungs.
    """
    small = resize(lungs.astype(np.float32), (_GRID, _GRID)) > 0.5
    if not small.any():
        return image
    # x runs from -1 to 1 across the chest, and y from 0 at its base to 1 at its top.
    rows, columns = bounding_box(small)
    centres = np.arange(_GRID, dtype=np.float32) + 0.5
    x = np.float32(2 / (columns.stop - columns.start)) * (centres - int(columns.start)) - 1
    y = (int(rows.stop) - centres[:, None]) / np.float32(rows.stop - rows.start)

    opacity = np.zeros((_GRID, _GRID), np.float32)
    for side in ((-1,), (1,), (1,), (-1, 1))[rng.integers(4)]:
        draw = _effusion if rng.random() < 0.45 else _consolidation
        opacity = np.maximum(opacity, draw(side * x, y, rng))
    # It reaches past the lungs by a random distance, or its own edge would give theirs away.
    reach = dilate(fill_rows(small) | np.roll(small, 5, axis=0), int(rng.integers(2, 6)))
    opacity *= blurred(reach.astype(np.float32), 24)
    opacity = resize(opacity.astype(np.float32), image.shape)

    heart_zone = (np.abs(x) < 0.3) & (y > 0.05) & (y < 0.45)
    greys = resize(image, (_GRID, _GRID))[heart_zone] if heart_zone.any() else image
    tissue = float(np.median(greys)) * rng.uniform(0.8, 1.1)
    filled = np.maximum(image, tissue) + _ribs(image, x, rng)
    return np.clip(image + opacity * (filled - image), 0, 1)


def _effusion(x: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draws fluid where x is positive: a meniscus, or the soft veil of a patient who lies down."""
    level = 0.15 + 0.85 * rng.beta(1.3, 3) + rng.uniform(0, 0.3) * x**2
    softness = np.exp(rng.uniform(np.log(0.04), np.log(0.7)))
    below = np.clip(0.5 + (level - y) / softness, 0, 1)
    return min(rng.uniform(0.6, 1.25), 1) * below * np.clip(0.5 + 4 * x, 0, 1)


def _consolidation(x: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draws up to three mottled patches where x is positive, most often beside the heart."""
    patches = np.zeros((_GRID, _GRID))
    for _ in range(rng.integers(1, 4)):
        across = (x - rng.uniform(0.25, 0.9)) / rng.uniform(0.2, 0.55)
        up = (y - rng.beta(1.6, 2.6)) / rng.uniform(0.12, 0.4)
        patches += np.exp(-(across**2) - up**2)
    mottle = smooth_noise(_GRID, int(rng.integers(10, _GRID)), rng)
    density = rng.uniform(0.9, 2) * patches * (1 - rng.uniform(0.1, 0.7) * mottle)
    return rng.uniform(0.7, 1) * np.minimum(density, 1)


def _ribs(image: np.ndarray, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Returns the fine detail that shows through an opacity.

    At the chest's wall it is the film's own. Further in it is taken from elsewhere, since the
    film's own holds the heart's edge.
    """
    detail = image - blurred(image, max(len(image) // 10, 1))
    offset = np.rint(len(image) * rng.uniform([0.1, -0.1], [0.3, 0.1])).astype(int)
    borrowed = np.roll(detail, tuple(offset), (0, 1))
    at_wall = resize(np.clip(6 * (np.abs(x) - 0.75), 0, 1)[None], (1, len(image)))
    return rng.uniform(0.15, 0.7) * (at_wall * detail + (1 - at_wall) * 0.6 * borrowed)
