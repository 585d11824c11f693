"""Defines the augmentation policies that `augment.name` chooses from."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar, Protocol

import numpy as np

from jcxr.data.augment.clutter import add_clutter
from jcxr.data.augment.disease import add_disease
from jcxr.data.augment.markers import add_markers, add_shutter
from jcxr.data.augment.negative_examples import make_negative_example
from jcxr.data.augment.on_device import AugmentParams
from jcxr.data.examples import Example
from jcxr.imaging.geometry import about_centre, rotation, scaling, shift, translation
from jcxr.imaging.structures import mirror_name

_GRID_NODES = 6  # Along each side of the grids in `AugmentParams`.
_PROBABILITIES = ("flip", "clutter", "decoys", "disease", "markers", "shutter")

# An example after the host's augmentation, and what the device has still to apply to it.
Augmented = tuple[Example, AugmentParams | None]


class Augmentation(Protocol):
    """Maps an example to one of its variants, perhaps with random changes.

    A policy is a dataclass, whose fields are read from the config's `augment` section.

    Attributes:
        variants: how many times an epoch shows each film.
    """

    variants: ClassVar[int]

    def __call__(self, example: Example, variant: int, rng: np.random.Generator) -> Augmented:
        """Augments `example` as its variant number `variant`, which counts from 0."""


@dataclasses.dataclass(frozen=True)
class NoAugmentation:
    """Leaves every example as it is."""

    variants: ClassVar[int] = 1

    def __call__(self, example: Example, variant: int, rng: np.random.Generator) -> Augmented:
        """Returns `example` itself."""
        return example, None


@dataclasses.dataclass(frozen=True)
class TranslateAndFlip:
    """Follows X-RayNet's fixed schedule, whose stages take 124 films to 248, 496, 992 and 3,968.

    Bits 0 to 3 of `variant` say which stages apply, and bit 4 the direction of the fourth. That
    stage makes two sets, each of which holds the third's images beside its own, so variants 16
    to 23 repeat 0 to 7.
    """

    variants: ClassVar[int] = 32

    def __call__(self, example: Example, variant: int, rng: np.random.Generator) -> Augmented:
        """Applies the variant's stages on the host, as at most one flip and then one shift."""
        last = -10 if variant & 16 else 10
        # Each stage shifts right and down by so many pixels, and then may flip.
        stages = ((5, -5, False), (0, 0, True), (-5, 5, True), (last, last, True))
        right = down = 0
        is_flipped = False
        for bit, (stage_right, stage_down, flips) in enumerate(stages):
            if not variant >> bit & 1:
                continue
            right += stage_right
            down += stage_down
            if flips:
                right = -right
                is_flipped = not is_flipped
        if is_flipped:
            example = flip_left_right(example)
        return example.moved(lambda plane: shift(plane, right, down)), None


@dataclasses.dataclass(frozen=True)
class RandomAugmentation:
    """Draws a random warp and change of intensity.

    Each limit bounds a uniform draw in both directions, unless it is a probability or `noise`.

    Attributes:
        degrees: the angle of rotation.
        shift: the translation, as a fraction of the image's side.
        zoom: the logarithm of the magnification.
        aspect: the logarithm of a further stretch of one axis against the other.
        elastic: how far each node of a coarse grid moves, as a fraction of the side.
        flip: the probability of a horizontal flip.
        gamma: the logarithm of the exponent applied to grey levels.
        contrast: the logarithm of their gain.
        brightness: an offset that is added to them.
        shading: a further offset, which varies smoothly over the image.
        noise: the largest standard deviation of Gaussian noise.
        clutter: the probability of the wires, haze and processing of a bedside film.
        decoys: the probability that a negative example, which is no frontal film, replaces it.
        disease: the probability of a simulated effusion or consolidation, if lungs are labelled.
        markers: the probability of burned-in words and blanked corners.
        shutter: the probability that all but the chest is hidden, if lungs are labelled.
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
    disease: float = 0
    markers: float = 0
    shutter: float = 0

    def __call__(self, example: Example, variant: int, rng: np.random.Generator) -> Augmented:
        """Applies any flip, disease and clutter on the host, and draws the rest for the device."""
        size = len(example.image)
        zoom = _within(self.zoom, rng)
        aspect = _within(self.aspect, rng)
        if self.decoys and rng.random() < self.decoys:
            negative = make_negative_example(example.image, rng)
            example = negative._replace(labels=example.missing_labels())
        if rng.random() < self.flip:
            example = flip_left_right(example)
        if self.disease and rng.random() < self.disease:
            example = example._replace(image=add_disease(example.image, example.lungs(), rng))
        if self.clutter and rng.random() < self.clutter:
            example = example._replace(image=add_clutter(example.image, rng))
        if self.markers and rng.random() < self.markers:
            example = example._replace(image=add_markers(example.image, example.lungs(), rng))
        if self.shutter and rng.random() < self.shutter:
            example = example._replace(image=add_shutter(example.image, example.lungs(), rng))
        coordinates = self._draw_warp(size, zoom, aspect, rng)
        gamma, gain, offset = self._draw_intensity(rng)
        return example, AugmentParams(coordinates, gamma, gain, offset, self._draw_noise(rng))

    def _draw_warp(
        self, size: int, zoom: float, aspect: float, rng: np.random.Generator
    ) -> np.ndarray:
        """Returns the source row and column of each grid node, as float32 (2, n, n)."""
        matrix = (
            translation(size * _within(self.shift, rng), size * _within(self.shift, rng))
            @ rotation(_within(self.degrees, rng))
            @ scaling(np.exp(zoom + aspect), np.exp(zoom - aspect))
        )
        to_column, to_row, _ = np.linalg.inv(about_centre(matrix, size - 1))
        y, x = np.indices((_GRID_NODES, _GRID_NODES)) * (size - 1) / (_GRID_NODES - 1)
        rows = to_row[0] * x + to_row[1] * y + to_row[2]
        columns = to_column[0] * x + to_column[1] * y + to_column[2]
        coordinates = np.array([rows, columns])
        coordinates += size * self.elastic * rng.uniform(-1, 1, coordinates.shape)
        return coordinates.astype(np.float32)

    def _draw_intensity(
        self, rng: np.random.Generator
    ) -> tuple[np.float32, np.float32, np.ndarray]:
        """Returns the gamma, the gain, and the offset of each grid node as float32 (n, n)."""
        logarithms = [_within(self.gamma, rng), _within(self.contrast, rng)]
        gamma, gain = np.exp(logarithms, dtype=np.float32)
        recentring = (1 - gain) / 2  # The gain then leaves mid-grey where it is.
        brightness = _within(self.brightness, rng)
        shading = self.shading * rng.uniform(-1, 1, (_GRID_NODES, _GRID_NODES))
        return gamma, gain, (recentring + brightness + shading).astype(np.float32)

    def _draw_noise(self, rng: np.random.Generator) -> tuple[np.float32, np.int32] | None:
        """Returns the standard deviation of the noise and its seed, if there is to be any."""
        if not self.noise:
            return None
        std = np.float32(rng.uniform(0, self.noise))
        return std, rng.integers(2**31, dtype=np.int32)


@dataclasses.dataclass(frozen=True)
class Eightfold:
    """Follows the tuberculosis paper: all eight combinations of a flip, a rotation and a shift.

    Attributes:
        degrees: the limit of the random rotation.
        shift: the limit of the random translation, as a fraction of the image's side.
    """

    variants: ClassVar[int] = 8
    degrees: float
    shift: float

    def __call__(self, example: Example, variant: int, rng: np.random.Generator) -> Augmented:
        """Flips, rotates and shifts `example`, as bits 0, 1 and 2 of `variant` say."""
        limits = {field.name: 0.0 for field in dataclasses.fields(RandomAugmentation)}
        if variant & 1:
            limits["flip"] = 1.0
        if variant & 2:
            limits["degrees"] = self.degrees
        if variant & 4:
            limits["shift"] = self.shift
        return RandomAugmentation(**limits)(example, 0, rng)


def make_augmentation(settings: Mapping[str, Any], factor: float = 1) -> Augmentation:
    """Builds the policy of a config's `augment` section, with its limits times `factor`."""
    policy: Any = AUGMENTATIONS[settings["name"]]
    names = [field.name for field in dataclasses.fields(policy)]
    return policy(**{k: settings[k] * (1 if k in _PROBABILITIES else factor) for k in names})


def flip_left_right(example: Example) -> Example:
    """Flips an example horizontally, and swaps the names of its left and right masks."""
    flipped = example.moved(lambda plane: plane[:, ::-1])
    masks = {mirror_name(name): mask for name, mask in flipped.masks.items()}
    return flipped._replace(masks=masks)


def _within(limit: float, rng: np.random.Generator) -> float:
    return rng.uniform(-limit, limit)


AUGMENTATIONS: dict[str, type[Augmentation]] = {
    "none": NoAugmentation,
    "eightfold": Eightfold,
    "random": RandomAugmentation,
    "translate_and_flip": TranslateAndFlip,
}
