"""Resampling. Points are (x, y), with the image's corner, not a pixel's centre, at the origin."""

import math
from collections.abc import Sequence

import numpy as np
from PIL import Image


def resize(image: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Bilinear, antialiased resize of a float32 or uint8 `image` (H, W) to `shape` (H, W)."""
    resized = Image.fromarray(image).resize((shape[1], shape[0]), Image.Resampling.BILINEAR)
    return np.asarray(resized)


def coverage(mask: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """How much of each pixel of `shape` a boolean `mask` covers, from 0 to 255."""
    return resize(mask.astype(np.uint8) * np.uint8(255), shape)


def warp(
    images: Sequence[np.ndarray], matrix: np.ndarray, bends: np.ndarray | None = None
) -> list[np.ndarray]:
    """Moves each point p of `images` (H, W) to `matrix @ p`, and fills what is left with zeros.

    `bends` (n, n, 2) adds an elastic change: each node of an even grid over the result shows a
    point so many pixels further along x and y.
    """
    bends = np.zeros((2, 2, 2)) if bends is None else bends
    ys, xs = (np.linspace(0, side, len(bends)).round().astype(int) for side in images[0].shape)
    inverse = np.linalg.inv(matrix)
    nodes = np.dstack(np.meshgrid(xs, ys)) @ inverse[:2, :2].T + inverse[:2, 2] + bends
    quads = np.dstack([nodes[:-1, :-1], nodes[1:, :-1], nodes[1:, 1:], nodes[:-1, 1:]]).tolist()
    cells = np.ndindex(len(ys) - 1, len(xs) - 1)
    mesh = [((xs[j], ys[i], xs[j + 1], ys[i + 1]), quads[i][j]) for i, j in cells]
    method, bilinear = Image.Transform.MESH, Image.Resampling.BILINEAR
    sources = map(Image.fromarray, images)
    return [np.asarray(source.transform(source.size, method, mesh, bilinear)) for source in sources]


def translation(x: float, y: float) -> np.ndarray:
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]], float)


def rotation(degrees: float) -> np.ndarray:
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])


def scaling(x: float, y: float) -> np.ndarray:
    return np.diag([x, y, 1.0])


def about_centre(matrix: np.ndarray, size: int) -> np.ndarray:
    return translation(size / 2, size / 2) @ matrix @ translation(-size / 2, -size / 2)
