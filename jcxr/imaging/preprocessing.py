"""The way from a film's grid to a network's, and back. Training and prediction share it."""

import dataclasses

import numpy as np

from jcxr.imaging import contrast, geometry
from jcxr.imaging.borders import inside_borders
from jcxr.imaging.morphology import Box, bounding_box, full_box

MIN_SIZE, MAX_SIZE = 16, 2048
# The tuberculosis paper's names: lung Region, Bone suppression, lung Segmentation and CLAHE.
STEPS = ("none", "R", "RC", "RB", "RBC", "RS", "RSC", "RBS", "RBSC")


@dataclasses.dataclass(frozen=True)
class Preprocessing:
    """Stretches a region of the film to a square, and its grey levels from 0 to 1.

    `lungs`, from 0 to 1, and `bones`, in the film's grey levels, cover the whole film at any size.
    Without them, the steps that need them are left out.

    Attributes:
        size: the square's side in pixels.
        clip_percent: the share of pixels that saturate at each end of the grey scale.
        trim_borders: whether the region leaves out plain borders, or is the whole film.
        steps: one of `STEPS`.
        margin: of the lung region, as a share of the lungs' extent. Below, it is twice as wide.
        square: whether the lung region grows to a square, as far as the film lets it.
    """

    size: int
    clip_percent: float = 0
    trim_borders: bool = False
    steps: str = "none"
    margin: float = 0.08
    square: bool = False

    @property
    def needs_lungs(self) -> bool:
        return "R" in self.steps

    @property
    def needs_bones(self) -> bool:
        return "B" in self.steps

    def region(self, pixels: np.ndarray, lungs: np.ndarray | None = None) -> Box:
        if self.needs_lungs and lungs is not None:
            return self._around(lungs, pixels.shape)
        return inside_borders(pixels) if self.trim_borders else full_box(pixels.shape)

    def image(
        self,
        pixels: np.ndarray,
        region: Box,
        lungs: np.ndarray | None = None,
        bones: np.ndarray | None = None,
    ) -> np.ndarray:
        def within(plane: np.ndarray) -> np.ndarray:
            return geometry.reframe(plane, full_box(pixels.shape), region, self.size)

        small = geometry.resize(pixels[region], (self.size, self.size))
        if self.needs_bones and bones is not None:
            small = small - within(bones)
        image = contrast.stretch(small, self.clip_percent)
        kept = within(lungs) if "S" in self.steps and lungs is not None else np.float32(1)
        return (contrast.equalise(image * kept) if "C" in self.steps else image) * kept

    def _around(self, lungs: np.ndarray, shape: tuple[int, ...]) -> Box:
        """Effusions and thickened pleura lie outside lung masks, and mostly below them."""
        ends = np.array([(span.start, span.stop) for span in bounding_box(lungs > 0.5)], float)
        ends *= np.divide(shape, lungs.shape)[:, None]
        ends += self.margin * np.diff(ends) * [(-1, 2), (-1, 1)]
        if self.square:
            ends += (np.diff(ends).max() - np.diff(ends)) * (-0.5, 0.5)
        (top, bottom), (left, right) = np.c_[np.floor(ends[:, 0]), np.ceil(ends[:, 1])].astype(int)
        return np.s_[max(top, 0) : min(bottom, shape[0]), max(left, 0) : min(right, shape[1])]


def to_film_grid(plane: np.ndarray, region: Box, film_shape: tuple[int, ...]) -> np.ndarray:
    """A `plane` that shows `region`, on the film's grid. It is zero elsewhere."""
    film = np.zeros(film_shape, np.float32)
    film[region] = geometry.resize(plane, film[region].shape)
    return film


def mask_to_film_grid(margin: np.ndarray, region: Box, film_shape: tuple[int, ...]) -> np.ndarray:
    """`to_film_grid(margin, ...) > 0`, in less time."""
    film = np.zeros(film_shape, bool)
    geometry.above_zero(margin, film[region])
    return film
