"""The way from a film's grid to a network's, and back. Training and prediction share it."""

import dataclasses

import numpy as np

from jcxr.imaging import contrast, geometry
from jcxr.imaging.borders import inside_borders
from jcxr.imaging.morphology import Box

MAX_SIZE = 2048


@dataclasses.dataclass(frozen=True)
class Preprocessing:
    """Stretches a region of the film to a square, and its grey levels from 0 to 1.

    Attributes:
        size: the square's side in pixels.
        clip_percent: the share of pixels that saturate at each end of the grey scale.
        trim_borders: whether the region leaves out plain borders, or is the whole film.
    """

    size: int
    clip_percent: float = 0
    trim_borders: bool = False

    def region(self, pixels: np.ndarray) -> Box:
        height, width = pixels.shape
        return inside_borders(pixels) if self.trim_borders else (slice(0, height), slice(0, width))

    def image(self, pixels: np.ndarray, region: Box) -> np.ndarray:
        small = geometry.resize(pixels[region], (self.size, self.size))
        return contrast.stretch(small, self.clip_percent)

    def mask(self, mask: np.ndarray, region: Box) -> np.ndarray:
        """A soft uint8 mask, whose grey edge keeps the outline's place within a pixel."""
        return geometry.coverage(mask[region], (self.size, self.size))

    def undo(self, plane: np.ndarray, region: Box, film_shape: tuple[int, ...]) -> np.ndarray:
        whole = np.zeros(film_shape, np.float32)
        whole[region] = geometry.resize(plane, whole[region].shape)
        return whole

    def undo_mask(self, margin: np.ndarray, region: Box, film_shape: tuple[int, ...]) -> np.ndarray:
        """`undo(margin, ...) > 0`, in less time."""
        whole = np.zeros(film_shape, bool)
        geometry.above_zero(margin, whole[region])
        return whole
