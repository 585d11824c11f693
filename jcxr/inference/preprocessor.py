"""Preprocessing, together with the lung model and the bone model that its steps call on."""

import dataclasses
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from jcxr.imaging.geometry import coverage
from jcxr.imaging.morphology import Box
from jcxr.imaging.preprocessing import Preprocessing
from jcxr.imaging.structures import Masks, side_pairs
from jcxr.inference.quality import midline
from jcxr.io.film import Film

T = TypeVar("T")

GRID = (256, 256)

_WIDENING = 3


class FilmContext:
    """A film, and what has been worked out of it, which the members of an ensemble share.

    Attributes:
        narrower: an earlier scene of the film, whose lung region was too tight.
    """

    def __init__(self, film: Film, narrower: "FilmContext | None" = None) -> None:
        self.film, self.narrower = film, narrower
        self._known: dict[tuple[Any, ...], Any] = {}

    def once(self, function: Callable[..., T], *args: Any) -> T:
        """`function(scene, *args)`."""
        if (key := (function, *args)) not in self._known:
            self._known[key] = function(self, *args)
        return self._known[key]


class LungPrediction(NamedTuple):
    """What a lung model says of a film.

    Attributes:
        lungs: `left_lung` and `right_lung`, by `on_grid`. There are none if there are flags.
    """

    lungs: Masks
    negative: bool
    flags: tuple[str, ...]
    notes: tuple[str, ...]
    quality: float


class NetworkInput(NamedTuple):
    """A film's `region`, as the square `image` that a network is given."""

    region: Box
    image: np.ndarray


@dataclasses.dataclass(frozen=True)
class Preprocessor:
    """Equal chains give equal views.

    Attributes:
        find_bones: gives a layer over the whole film, from pixels in which bone is bright.
    """

    preprocessing: Preprocessing
    find_chest: Callable[[FilmContext], LungPrediction] | None = None
    find_bones: Callable[[np.ndarray], np.ndarray] | None = None

    def chest(self, scene: FilmContext) -> LungPrediction | None:
        return (scene.narrower or scene).once(self.find_chest) if self.find_chest else None

    def view(self, scene: FilmContext) -> NetworkInput:
        """Where the lung model has doubts, nothing is cropped or masked on its word."""
        return scene.once(_view, self)


def _view(scene: FilmContext, chain: Preprocessor) -> NetworkInput:
    chest = chain.chest(scene)
    pixels = 1 - scene.film.pixels if chest and chest.negative else scene.film.pixels
    lungs = np.maximum(*chest.lungs.values()) if chest and chest.lungs else None
    bones = chain.find_bones(pixels) if chain.find_bones else None
    margin = chain.preprocessing.margin * (_WIDENING if scene.narrower else 1)
    region = dataclasses.replace(chain.preprocessing, margin=margin).region(pixels, lungs)
    return NetworkInput(region, chain.preprocessing.image(pixels, region, lungs, bones))


def widened(scene: FilmContext) -> FilmContext:
    """`scene` keeps the result, so a strong link back would keep a large film from being freed."""
    return FilmContext(scene.film, narrower=weakref.proxy(scene))


def is_cut_off(mask: np.ndarray, region: Box, film_shape: tuple[int, ...]) -> bool:
    """Whether a `mask` of `region` reaches an edge past which the film goes on."""
    return any(
        (span.start > 0 and lines[0].any()) or (span.stop < side and lines[-1].any())
        for span, side, lines in zip(region, film_shape, (mask, mask.T), strict=True)
    )


def on_grid(mask: np.ndarray) -> np.ndarray:
    """A film's mask on `GRID`, from 0 to 1."""
    return coverage(mask, GRID) / np.float32(255)


def lungs_of(masks: Masks) -> dict[str, np.ndarray]:
    """Each lung, by `on_grid`. A mask of the two together is parted at its midline."""
    if "lungs" in side_pairs(masks):
        return {name: on_grid(masks[name]) for name in ("left_lung", "right_lung")}
    both = on_grid(masks["lungs"])
    left = np.arange(GRID[1]) >= midline(both > 0)
    return {"left_lung": both * left, "right_lung": both * ~left}
