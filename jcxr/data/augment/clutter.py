"""Simulates what bedside films have and clinic films lack: wires, haze and harsh processing."""

import numpy as np
from PIL import Image, ImageDraw

from jcxr.data.augment.textures import blurred, smooth_noise


def add_clutter(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Adds haze, hardware and a vendor's processing to an image, each with probability 0.5.

    None of them moves a boundary, so the masks stay true.

    Args:
        image: float32 (S, S), from 0 to 1, as is the result.
    """
    for effect in (_add_haze, _add_hardware, _reweight_frequencies):
        if rng.random() < 0.5:
            image = effect(image, rng)
    return np.clip(image, 0, 1)


def _add_haze(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Pulls mottled patches towards the grey level of soft tissue, as consolidation does."""
    patch_cells = int(rng.integers(3, 9))
    mottle_cells = int(rng.integers(16, 64))
    patches = smooth_noise(len(image), patch_cells, rng)
    mottle = smooth_noise(len(image), mottle_cells, rng)
    opacity = np.clip(2.5 * patches - 0.9, 0, 1) * (1 - rng.uniform(0, 0.7) * mottle)
    strength = rng.uniform(0.2, 0.8)
    tissue_level = rng.uniform(0.6, 0.9)
    return image + strength * opacity * np.maximum(tissue_level - image, 0)


def _add_hardware(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draws leads and tubes along Bezier curves. Some end in an electrode or a pacemaker."""
    side = 2 * len(image)  # Pillow draws jagged lines, which halving smooths.
    canvas = Image.new("L", (side, side))
    draw = ImageDraw.Draw(canvas)
    t = np.linspace(0, 1, 40)[:, None]
    bezier_basis = np.hstack([(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t), t**3])
    for _ in range(rng.integers(1, 9)):
        control_points = rng.uniform(-0.1, 1.1, (4, 2))
        points = side * bezier_basis @ control_points
        grey_level = int(rng.integers(15, 100))
        width = round(side * rng.uniform(0.003, 0.014))
        draw.line(points.ravel().tolist(), grey_level, max(width, 1))
        if rng.random() < 0.4:
            end = points[-1]
            radii = side * rng.uniform(0.01, 0.06) * rng.uniform(0.7, 1.3, 2)
            draw.ellipse([*(end - radii), *(end + radii)], 2 * grey_level)
    return image + np.asarray(canvas.reduce(2)) / np.float32(255)


def _reweight_frequencies(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Gives random gains to three bands of spatial frequency, as each vendor does its own way."""
    coarse = blurred(image, int(rng.integers(5, 14)))
    medium = blurred(image, max(round(len(image) * rng.uniform(0.15, 0.5)), 1))
    low_band = rng.uniform(0.5, 1) * (coarse - 0.5)
    middle_band = rng.uniform(0.7, 2) * (medium - coarse)
    high_band = rng.uniform(0, 3) * (image - medium)
    return 0.5 + low_band + middle_band + high_band
