"""Augmentations. Each shows a film in a number of variants, and may add chance to each."""

import dataclasses
from typing import ClassVar, Protocol

import numpy as np

from jcxr.data.augment.clutter import add_clutter
from jcxr.data.augment.negative_examples import decoy
from jcxr.data.augment.on_device import AugmentParams
from jcxr.data.examples import Example
from jcxr.imaging.geometry import about_centre, rotation, scaling, shift, translation
from jcxr.imaging.structures import mirror_name

_NODES = 6

# A record, and what the device has still to do to it.
Augmented = tuple[Example, AugmentParams | None]


class Augmentation(Protocol):
    variants: ClassVar[int]

    def __call__(self, record: Example, variant: int, rng: np.random.Generator) -> Augmented: ...


@dataclasses.dataclass(frozen=True)
class Unchanged:
    variants: ClassVar[int] = 1

    def __call__(self, record: Example, variant: int, rng: np.random.Generator) -> Augmented:
        return record, None


@dataclasses.dataclass(frozen=True)
class TranslateAndFlip:
    """X-RayNet's schedule, which takes 124 films to 248, 496, 992 and 3,968.

    The bits of `variant` say which stages apply. The fourth stage makes two sets, each of which
    holds the third's images beside its own, so variants 16 to 23 repeat 0 to 7.
    """

    variants: ClassVar[int] = 32

    def __call__(self, record: Example, variant: int, rng: np.random.Generator) -> Augmented:
        last = -10 if variant & 16 else 10
        stages = ((5, -5, False), (0, 0, True), (-5, 5, True), (last, last, True))
        right, down, flipped = 0, 0, False
        for bit, (x, y, flip) in enumerate(stages):
            if variant >> bit & 1:
                right, down, flipped = -right - x if flip else right + x, down + y, flipped ^ flip
        image, masks = mirror(record) if flipped else record
        masks = {name: shift(mask, right, down) for name, mask in masks.items()}
        return Example(shift(image, right, down), masks), None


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
        clutter: the chance of the wires, haze and processing of a bedside film.
        decoys: the chance that a picture which is no frontal film takes its place.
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
    clutter: float = 0
    decoys: float = 0

    def __call__(self, record: Example, variant: int, rng: np.random.Generator) -> Augmented:
        def draw(limit: float) -> float:
            return rng.uniform(-limit, limit)

        size = len(record.image)
        zoom, aspect = draw(self.zoom), draw(self.aspect)
        if self.decoys and rng.random() < self.decoys:
            record = decoy(record.image, rng)
        if rng.random() < self.flip:
            record = mirror(record)
        if self.clutter and rng.random() < self.clutter:
            record = Example(add_clutter(record.image, rng), record.masks)
        matrix = (
            translation(size * draw(self.shift), size * draw(self.shift))
            @ rotation(draw(self.degrees))
            @ scaling(np.exp(zoom + aspect), np.exp(zoom - aspect))
        )
        y, x = np.indices((_NODES, _NODES)) * (size - 1) / (_NODES - 1)
        (a, b, c), (d, e, f), _ = np.linalg.inv(about_centre(matrix, size - 1))
        sources = np.array([d * x + e * y + f, a * x + b * y + c])
        sources += size * self.elastic * rng.uniform(-1, 1, sources.shape)
        gamma, gain = np.exp([draw(self.gamma), draw(self.contrast)], dtype=np.float32)
        shade = (1 - gain) / 2 + draw(self.brightness) + self.shading * rng.uniform(-1, 1, x.shape)
        noise = None
        if self.noise:
            noise = np.float32(rng.uniform(0, self.noise)), rng.integers(2**31, dtype=np.int32)
        return record, AugmentParams(np.float32(sources), gamma, gain, np.float32(shade), noise)


@dataclasses.dataclass(frozen=True)
class Eightfold:
    """The tuberculosis paper's: every choice of a flip, a random turn and a random shift."""

    variants: ClassVar[int] = 8
    degrees: float
    shift: float

    def __call__(self, record: Example, variant: int, rng: np.random.Generator) -> Augmented:
        flip, turn, move = (variant >> bit & 1 for bit in range(3))
        limits = {field.name: 0.0 for field in dataclasses.fields(RandomChanges)}
        limits |= {"flip": flip, "degrees": turn * self.degrees, "shift": move * self.shift}
        return RandomChanges(**limits)(record, 0, rng)


def mirror(record: Example) -> Example:
    """The mirror image, in which left and right have swapped."""
    masks = {mirror_name(name): mask[:, ::-1] for name, mask in record.masks.items()}
    return Example(record.image[:, ::-1], masks)


AUGMENTATIONS: dict[str, type[Augmentation]] = {
    "none": Unchanged,
    "eightfold": Eightfold,
    "random": RandomChanges,
    "translate_and_flip": TranslateAndFlip,
}
