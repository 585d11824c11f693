"""Maps a film's grid to a network's, and back. Training and prediction share this path."""

import dataclasses

import numpy as np

from jcxr.imaging import contrast, geometry
from jcxr.imaging.borders import inside_borders
from jcxr.imaging.morphology import Box, bounding_box, full_box
from jcxr.imaging.runs import Runs

# The limits of a network's input side, in pixels.
MIN_SIZE = 16
MAX_SIZE = 2048
# The tuberculosis paper's names: lung Region, Bone suppression, lung Segmentation and CLAHE.
STEPS = ("none", "R", "RC", "RB", "RBC", "RS", "RSC", "RBS", "RBSC")


@dataclasses.dataclass(frozen=True)
class Preprocessing:
    """Resizes a region of a film to a square, and stretches its grey levels from 0 to 1.

    Attributes:
        size: the square's side in pixels.
        clip_percent: the percentage of pixels that saturate at each end of the grey scale.
        trim_borders: whether the region leaves out plain borders, or is the whole film.
        steps: one of `STEPS`.
        margin: the space around the lungs in the lung region, as a fraction of their extent.
            Below the lungs it is twice as wide.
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
        """Returns whether the steps crop the film to its lungs."""
        return "R" in self.steps

    @property
    def needs_bones(self) -> bool:
        """Returns whether the steps subtract the bones."""
        return "B" in self.steps

    def region(self, pixels: np.ndarray, lungs: np.ndarray | None = None) -> Box:
        """Returns the box of the film that the network sees.

        Args:
            pixels: the film, (H, W).
            lungs: lung probabilities that cover the whole film, at any resolution. Without them
                the film is not cropped to its lungs.
        """
        if self.needs_lungs and lungs is not None:
            return self._lung_region(lungs, pixels.shape)
        return inside_borders(pixels) if self.trim_borders else full_box(pixels.shape)

    def image(
        self,
        pixels: np.ndarray,
        region: Box,
        lungs: np.ndarray | None = None,
        bones: np.ndarray | None = None,
    ) -> np.ndarray:
        """Returns the network's input: float32 (size, size), from 0 to 1.

        Args:
            pixels: the film, (H, W).
            region: the box of the film to show.
            lungs: lung probabilities that cover the whole film, at any resolution. Without them
                step S is left out.
            bones: the bones' shadows in the film's grey levels, over the whole film at any
                resolution. Without them step B is left out.
        """

        def to_network_grid(plane: np.ndarray) -> np.ndarray:
            return geometry.reframe(plane, full_box(pixels.shape), region, self.size)

        image = geometry.resize(pixels[region], (self.size, self.size))
        if self.needs_bones and bones is not None:
            image = image - to_network_grid(bones)
        if self.clip_percent:
            image = contrast.dim_labels(image, self.clip_percent)
        image = contrast.stretch(image, self.clip_percent)
        weight: np.ndarray | np.float32 = np.float32(1)
        if "S" in self.steps and lungs is not None:
            weight = to_network_grid(lungs)
        if "C" in self.steps:
            image = contrast.clahe(image * weight)
        return image * weight

    def _lung_region(self, lungs: np.ndarray, film_shape: tuple[int, ...]) -> Box:
        """Returns the lungs' bounding box on the film's grid, with a margin around it.

        Effusions and thickened pleura lie outside lung masks, and mostly below them.
        """
        rows, columns = bounding_box(lungs > 0.5)
        bounds = np.array([(rows.start, rows.stop), (columns.start, columns.stop)], float)
        bounds *= np.divide(film_shape, lungs.shape)[:, None]
        bounds += self.margin * np.diff(bounds) * [(-1, 2), (-1, 1)]
        if self.square:
            extents = np.diff(bounds)
            bounds += (extents.max() - extents) * (-0.5, 0.5)
        top, left = np.floor(bounds[:, 0]).astype(int)
        bottom, right = np.ceil(bounds[:, 1]).astype(int)
        height, width = film_shape
        return np.s_[max(top, 0) : min(bottom, height), max(left, 0) : min(right, width)]


def to_film_grid(plane: np.ndarray, region: Box, film_shape: tuple[int, ...]) -> np.ndarray:
    """Resizes a `plane` that shows `region` onto the film's grid, as float32 that is 0 outside."""
    film = np.zeros(film_shape, np.float32)
    film[region] = geometry.resize(plane, film[region].shape)
    return film


def mask_to_film_grid(margin: np.ndarray, region: Box, film_shape: tuple[int, ...]) -> np.ndarray:
    """Returns the mask `to_film_grid(margin, region, film_shape) > 0`, in less time.

    Args:
        margin: float32 scores on the network's grid, which are positive within the structure.
        region: the box of the film that `margin` shows.
        film_shape: (H, W).
    """
    rows, columns = region
    runs = geometry.positive_runs(margin, (rows.stop - rows.start, columns.stop - columns.start))
    left = columns.start
    return Runs(runs.rows + rows.start, runs.starts + left, runs.stops + left).draw(film_shape)
