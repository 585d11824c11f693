"""Resampling. Points are (x, y), with the image's corner, not a pixel's centre, at the origin."""

import math

import numpy as np
from PIL import Image


def resize(image: np.ndarray, shape: tuple[int, ...], *, rough: bool = False) -> np.ndarray:
    """Bilinear, antialiased resize of a float32 or uint8 `image` (H, W) to `shape` (H, W).

    A `rough` one first averages blocks, down to about four times `shape`, which is quicker.
    """
    size, gap = (shape[1], shape[0]), 4 if rough else None
    return np.asarray(Image.fromarray(image).resize(size, Image.Resampling.BILINEAR, None, gap))


def coverage(mask: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """How much of each pixel of `shape` a boolean `mask` covers, from 0 to 255."""
    return resize(mask.astype(np.uint8) * np.uint8(255), shape)


def shift(image: np.ndarray, right: int, down: int) -> np.ndarray:
    """Moves `image` (H, W) by whole pixels, and fills what is left with zeros."""
    (height, width), rim = image.shape, max(abs(right), abs(down))
    return np.pad(image, rim)[rim - down :, rim - right :][:height, :width]


def translation(x: float, y: float) -> np.ndarray:
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]], float)


def rotation(degrees: float) -> np.ndarray:
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])


def scaling(x: float, y: float) -> np.ndarray:
    return np.diag([x, y, 1.0])


def about_centre(matrix: np.ndarray, size: int) -> np.ndarray:
    return translation(size / 2, size / 2) @ matrix @ translation(-size / 2, -size / 2)
