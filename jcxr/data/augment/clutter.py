"""What bedside films have and clinic films lack: wires, devices, haze and harsh processing."""

import numpy as np
from PIL import Image, ImageDraw

from jcxr.imaging.geometry import resize


def add_clutter(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Makes each change to a square `image` with even chance. None of them moves an outline."""
    for change in (_haze, _hardware, _processing):
        if rng.random() < 0.5:
            image = change(image, rng)
    return np.clip(image, 0, 1)


def _haze(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Mottled patches, like consolidation, that pull the film towards the shade of soft tissue."""
    patches, mottle = (
        resize(rng.random((cells, cells), np.float32), image.shape)
        for cells in (rng.integers(3, 9), rng.integers(16, 64))
    )
    opacity = np.clip(2.5 * patches - 0.9, 0, 1) * (1 - rng.uniform(0, 0.7) * mottle)
    return image + rng.uniform(0.2, 0.8) * opacity * np.maximum(rng.uniform(0.6, 0.9) - image, 0)


def _hardware(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Leads and tubes along Bezier curves, some of which end in an electrode or a pacemaker."""
    side = 2 * len(image)  # Pillow draws jagged lines, which halving smooths.
    sheet = Image.new("L", (side, side))
    draw, t = ImageDraw.Draw(sheet), np.linspace(0, 1, 40)[:, None]
    weights = np.hstack([(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t), t**3])
    for _ in range(rng.integers(1, 9)):
        points = side * weights @ rng.uniform(-0.1, 1.1, (4, 2))
        shade, width = int(rng.integers(15, 100)), round(side * rng.uniform(0.003, 0.014))
        draw.line(points.ravel().tolist(), shade, max(width, 1))
        if rng.random() < 0.4:
            radii = side * rng.uniform(0.01, 0.06) * rng.uniform(0.7, 1.3, 2)
            draw.ellipse([*(points[-1] - radii), *(points[-1] + radii)], 2 * shade)
    return image + np.asarray(sheet.reduce(2)) / np.float32(255)


def _processing(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Weighs broad shades, middle detail and fine detail anew, as each vendor does its own way."""
    broad, soft = (
        resize(resize(image, (cells, cells)), image.shape)
        for cells in (int(rng.integers(5, 14)), max(round(len(image) * rng.uniform(0.15, 0.5)), 1))
    )
    flat, middle, fine = rng.uniform(0.5, 1), rng.uniform(0.7, 2), rng.uniform(0, 3)
    return 0.5 + flat * (broad - 0.5) + middle * (soft - broad) + fine * (image - soft)
