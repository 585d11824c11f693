"""Resampling. Points are (x, y), with the image's corner, not a pixel's centre, at the origin."""

import math

import numpy as np
from PIL import Image


def resize(image: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Bilinear, antialiased resize of a float32 or uint8 `image` (H, W) to `shape` (H, W)."""
    resized = Image.fromarray(image).resize((shape[1], shape[0]), Image.Resampling.BILINEAR)
    return np.asarray(resized)


def coverage(mask: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """How much of each pixel of `shape` a boolean `mask` covers, from 0 to 255."""
    return resize(mask.astype(np.uint8) * np.uint8(255), shape)


def warp(image: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Moves each point p of `image` (H, W) to `matrix @ p`, and fills what is left with zeros."""
    source = Image.fromarray(image)
    inverse = np.linalg.inv(matrix)[:2].ravel().tolist()
    moved = source.transform(
        source.size, Image.Transform.AFFINE, inverse, Image.Resampling.BILINEAR
    )
    return np.asarray(moved)


def translation(x: float, y: float) -> np.ndarray:
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]], float)


def rotation(degrees: float) -> np.ndarray:
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])


def scaling(x: float, y: float) -> np.ndarray:
    return np.diag([x, y, 1.0])


def about_centre(matrix: np.ndarray, size: int) -> np.ndarray:
    return translation(size / 2, size / 2) @ matrix @ translation(-size / 2, -size / 2)
