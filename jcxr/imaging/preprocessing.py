"""The way from a film's grid to a network's, and back. Training and prediction share it."""

import dataclasses

import numpy as np

from jcxr.imaging import contrast, geometry

MAX_SIZE = 2048


@dataclasses.dataclass(frozen=True)
class Preprocessing:
    """Stretches the whole film to a square, and its grey levels from 0 to 1.

    Attributes:
        size: the square's side in pixels.
        clip_percent: the share of pixels that saturate at each end of the grey scale.
    """

    size: int
    clip_percent: float = 0

    def image(self, pixels: np.ndarray) -> np.ndarray:
        return contrast.stretch(geometry.resize(pixels, (self.size, self.size)), self.clip_percent)

    def mask(self, mask: np.ndarray) -> np.ndarray:
        """A soft uint8 mask, whose grey edge keeps the outline's place within a pixel."""
        return geometry.coverage(mask, (self.size, self.size))

    def undo(self, probabilities: np.ndarray, film_shape: tuple[int, ...]) -> np.ndarray:
        return geometry.resize(probabilities, film_shape)
