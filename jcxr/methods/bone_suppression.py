"""Bone suppression: a network that maps a film to the same film without its ribs and clavicles."""

import dataclasses
from collections.abc import Callable

import numpy as np
from PIL import Image

from jcxr.imaging import contrast, geometry
from jcxr.imaging.morphology import full_box
from jcxr.imaging.preprocessing import Preprocessing
from jcxr.inference import flagging
from jcxr.inference.context import FilmContext
from jcxr.io.film import Film
from jcxr.models.outputs import Outputs
from jcxr.reporting import overlays


@dataclasses.dataclass(frozen=True, eq=False)
class Suppression:
    """Holds the result of bone suppression for one film.

    Attributes:
        film: the film as it was given.
        suppressed: float32 (H, W) from 0 to 1, the film without its bones.
        flags: reasons not to trust the result.
        notes: what else a reader of the result should know.
    """

    film: Film = dataclasses.field(repr=False)
    suppressed: np.ndarray = dataclasses.field(repr=False)
    flags: tuple[str, ...]
    notes: tuple[str, ...] = ()

    def overlay(self, *, longest_side: int | None = None) -> Image.Image:
        """Draws the film beside its suppressed copy, each of `longest_side` pixels or full size."""
        images = [self.film.pixels, self.suppressed]
        return overlays.draw_side_by_side(images, longest_side=longest_side)


class BoneSuppressor:
    """Subtracts a film's bones. It may be called from several threads.

    The network works on a small copy. What it takes away there is enlarged and subtracted from the
    film, which so keeps its own fine detail.
    """

    def __init__(
        self, forward: Callable[[np.ndarray], Outputs], preprocessing: Preprocessing
    ) -> None:
        self._forward = forward
        self._preprocessing = preprocessing

    def find_bones(self, pixels: np.ndarray) -> np.ndarray:
        """Returns the bones of `pixels` (H, W), in their grey levels, as a square (S, S) of all."""
        size, clip_percent = self._preprocessing.size, self._preprocessing.clip_percent
        region = self._preprocessing.region(pixels)
        small = geometry.resize(pixels[region], (size, size))
        low, high = contrast.grey_range(small, clip_percent)
        image = contrast.stretch(small, clip_percent)
        bones = (image - self._forward(image).maps[0]) * np.float32(high - low)
        return geometry.reframe(bones, region, full_box(pixels.shape), size)

    def predict(self, context: FilmContext) -> Suppression:
        """Returns the film without its bones, at its own size."""
        film = context.film
        bones = geometry.resize(self.find_bones(film.pixels), film.pixels.shape)
        flags = flagging.header_flags(film) if film.pixels.any() else (flagging.BLANK,)
        return Suppression(film, np.clip(film.pixels - bones, 0, 1), flags)
