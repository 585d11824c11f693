"""Makes images that are not frontal films out of ones that are, for a network to reject."""

import numpy as np
from PIL import Image, ImageDraw

from jcxr.data.augment.textures import smooth_noise
from jcxr.data.examples import Example
from jcxr.imaging.contrast import stretch
from jcxr.imaging.geometry import resize


def make_negative_example(image: np.ndarray, rng: np.random.Generator) -> Example:
    """Turns a frontal image (S, S) into a mock lateral, a rotated film or an inverted one.

    This is for a network without film checks. Only the heart is labelled, as absent. Its absence is
    enough to flag a film, and a network that never learns to withhold lungs still segments them on
    the hardest true films.
    """
    kind = rng.choice(["lateral", "rotated", "inverted"], p=[0.55, 0.35, 0.1])
    if kind == "lateral":
        image = mock_lateral(image, rng)
    elif kind == "rotated":
        image = np.rot90(image, rng.choice([1, 2, 2, 3]))
    else:
        image = 1 - image
    return Example(image, {"heart": np.zeros(image.shape, np.uint8)})


def mock_lateral(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Blends the two halves of the chest, so that no mediastinum separates the lungs.

    The spine of one half then runs down the back, and the heart of the other lies at the front.
    """
    side = len(image)
    width = round(side * rng.uniform(0.7, 1))
    fractions = rng.uniform([0, 0.5, 0.35, 0.85], [0.15, 0.65, 0.5, 1])
    column_ranges = np.rint(side * fractions).astype(int).reshape(2, 2)
    first, second = (resize(image[:, start:stop], (side, width)) for start, stop in column_ranges)
    weight = rng.uniform(0.3, 0.7)
    blend = weight * first + (1 - weight) * second
    left_padding = int(rng.integers(side - width + 1))
    return np.pad(blend, [(0, 0), (left_padding, side - width - left_padding)])


def mock_other_picture(
    image: np.ndarray, lungs: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Turns a frontal image (S, S), with its boolean `lungs`, into one that is no chest film.

    It is a mock coronal CT slice, a small part of the film, or shapes and noise.
    """
    side = len(image)
    kind = rng.choice(["slice", "part", "shapes"])
    if kind == "slice" and lungs.any():
        return _mock_slice(image, lungs, rng)
    if kind == "part":
        length = max(round(side * rng.uniform(0.12, 0.3)), 2)
        top, left = rng.integers(side - length, size=2)
        return stretch(resize(image[top : top + length, left : left + length], image.shape))
    canvas = Image.new("L", image.shape, int(rng.integers(256)))
    draw = ImageDraw.Draw(canvas)
    for _ in range(rng.integers(30)):
        centre, radii = side * rng.random(2), side * 0.5 * rng.random(2) ** 2
        shape = draw.ellipse if rng.random() < 0.6 else draw.rectangle
        shape([*(centre - radii), *(centre + radii)], int(rng.integers(256)))
    texture = sum(
        rng.random() ** 2 * smooth_noise(side, side >> level, rng) for level in (0, 2, 4, 6)
    )
    return stretch(np.asarray(canvas) / np.float32(255) + texture)


def _mock_slice(image: np.ndarray, lungs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draws dark lungs with vessels in plain tissue. A slice has no ribs across its lungs."""
    side = len(image)
    vessels = np.maximum(smooth_noise(side, side // int(rng.integers(2, 5)), rng) - 0.65, 0)
    haze = np.maximum(smooth_noise(side, 8, rng) - 0.5, 0)
    air = rng.uniform(0, 0.3) + rng.uniform(0.5, 2) * vessels + rng.uniform(0, 0.6) * haze
    tissue = rng.uniform(0.55, 0.9) + rng.uniform(0, 0.15) * image
    return stretch(np.where(lungs, air, tissue))
