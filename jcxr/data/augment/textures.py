"""The blur and the noise from which simulated haze, disease and mock pictures are made."""

import numpy as np

from jcxr.imaging.geometry import resize


def blurred(image: np.ndarray, cells: int) -> np.ndarray:
    """Keeps of a float32 `image` (S, S) only what a grid of `cells` a side can show."""
    return resize(resize(image, (cells, cells)), image.shape)


def smooth_noise(side: int, cells: int, rng: np.random.Generator) -> np.ndarray:
    """Draws uniform noise on a grid of `cells` a side, at least 2, and enlarges it to `side`."""
    return resize(rng.random((max(cells, 2),) * 2, np.float32), (side, side))
