"""Augmentations. Each shows a film in a number of variants, and may add chance to each."""

import dataclasses
from typing import ClassVar, Protocol

import numpy as np

from jcxr.data.cache import Record
from jcxr.imaging.geometry import about_centre, resize, rotation, scaling, translation, warp
from jcxr.imaging.structures import mirrored

_NODES = 6


class Augmentation(Protocol):
    variants: ClassVar[int]

    def __call__(self, record: Record, variant: int, rng: np.random.Generator) -> Record: ...


@dataclasses.dataclass(frozen=True)
class Unchanged:
    variants: ClassVar[int] = 1

    def __call__(self, record: Record, variant: int, rng: np.random.Generator) -> Record:
        return record


@dataclasses.dataclass(frozen=True)
class TranslateAndFlip:
    """X-RayNet's schedule, which takes 124 films to 248, 496, 992 and 3,968.

    The bits of `variant` say which stages apply. The fourth stage makes two sets, each of which
    holds the third's images beside its own, so variants 16 to 23 repeat 0 to 7.
    """

    variants: ClassVar[int] = 32

    def __call__(self, record: Record, variant: int, rng: np.random.Generator) -> Record:
        flip = about_centre(scaling(-1, 1), len(record.image))
        last = -10 if variant & 16 else 10
        stages = (
            translation(5, -5),
            flip,
            flip @ translation(-5, 5),
            flip @ translation(last, last),
        )
        matrix = np.eye(3)
        for bit, stage in enumerate(stages):
            if variant >> bit & 1:
                matrix = stage @ matrix
        return move(record, matrix)


@dataclasses.dataclass(frozen=True)
class RandomChanges:
    """Random geometry and intensity, each drawn evenly up to its limit in both directions.

    Attributes:
        degrees: of rotation.
        shift: as a share of the film's side.
        zoom: the logarithm of the magnification.
        aspect: the logarithm of a further stretch of one axis against the other.
        elastic: how far each node of a coarse grid moves, as a share of the side.
        flip: the chance of a mirror image.
        gamma: the logarithm of the exponent applied to grey levels.
        contrast: the logarithm of their gain.
        brightness: added to them.
        shading: added to them too, but varying smoothly over the film.
        noise: the largest standard deviation of Gaussian noise.
    """

    variants: ClassVar[int] = 1
    degrees: float
    shift: float
    zoom: float
    aspect: float
    elastic: float
    flip: float
    gamma: float
    contrast: float
    brightness: float
    shading: float
    noise: float

    def __call__(self, record: Record, variant: int, rng: np.random.Generator) -> Record:
        def draw(limit: float) -> float:
            return rng.uniform(-limit, limit)

        size = len(record.image)
        zoom, aspect = draw(self.zoom), draw(self.aspect)
        side = -1 if rng.random() < self.flip else 1
        matrix = (
            translation(size * draw(self.shift), size * draw(self.shift))
            @ rotation(draw(self.degrees))
            @ scaling(side * np.exp(zoom + aspect), np.exp(zoom - aspect))
        )
        bends = size * self.elastic * rng.uniform(-1, 1, (_NODES, _NODES, 2))
        image, masks = move(record, about_centre(matrix, size), bends)
        image = image ** np.float32(np.exp(draw(self.gamma)))
        image = (image - 0.5) * np.exp(draw(self.contrast)) + 0.5 + draw(self.brightness)
        shade = self.shading * rng.uniform(-1, 1, (_NODES, _NODES))
        image += resize(shade.astype(np.float32), image.shape)
        image += rng.uniform(0, self.noise) * rng.standard_normal(image.shape, np.float32)
        return Record(image.astype(np.float32), masks)


def move(record: Record, matrix: np.ndarray, bends: np.ndarray | None = None) -> Record:
    """Warps a film and its masks together. A mirror image swaps left and right."""
    image, *masks = warp([record.image, *record.masks.values()], matrix, bends)
    names = map(mirrored, record.masks) if np.linalg.det(matrix) < 0 else record.masks
    return Record(image, dict(zip(names, masks, strict=True)))


AUGMENTATIONS: dict[str, type[Augmentation]] = {
    "none": Unchanged,
    "random": RandomChanges,
    "translate_and_flip": TranslateAndFlip,
}
