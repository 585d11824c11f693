"""Disturbs test films, to measure how robust a model is. True masks move with their film."""

import dataclasses
import hashlib
import math
from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from jcxr.data.case import Case
from jcxr.errors import InputError, suggest
from jcxr.imaging import geometry
from jcxr.imaging.structures import Masks
from jcxr.io.film import Film

UNDISTURBED = "none"  # The label of the films as they are, in a study's tables.
# What `--robustness` applies if it is given no list.
DEFAULT_DISTURBANCES = (
    "shift=0.08,shift=0.16,rotate=10,rotate=20,noise=0.05,contrast=2,gamma=0.5,gamma=2"
)

_NOISE_GRID = 256  # Noise in every pixel of a large film would vanish when it is scaled down.


def _shift(image: np.ndarray, fraction: float, rng: np.random.Generator) -> np.ndarray:
    """Moves `image` by a `fraction` of its sides, in a random direction."""
    angle = rng.uniform(0, 2 * math.pi)
    return geometry.rotate_and_shift(
        image, right=fraction * math.cos(angle), down=fraction * math.sin(angle)
    )


def _rotate(image: np.ndarray, degrees: float, rng: np.random.Generator) -> np.ndarray:
    """Rotates `image` clockwise or anticlockwise, at random."""
    return geometry.rotate_and_shift(image, degrees=degrees * rng.choice([-1, 1]))


def _add_noise(image: np.ndarray, std: float, rng: np.random.Generator) -> np.ndarray:
    """Adds Gaussian noise that is constant within each cell of a coarse grid."""
    noise = rng.standard_normal((_NOISE_GRID, _NOISE_GRID), np.float32)
    height, width = image.shape
    rows = np.arange(height) * _NOISE_GRID // height
    columns = np.arange(width) * _NOISE_GRID // width
    return image + std * noise[np.ix_(rows, columns)]


def _scale_contrast(image: np.ndarray, gain: float, _: np.random.Generator) -> np.ndarray:
    mean = image.mean()
    return mean + gain * (image - mean)


def _apply_gamma(image: np.ndarray, exponent: float, _: np.random.Generator) -> np.ndarray:
    return image**exponent


class _DisturbanceKind(NamedTuple):
    """Holds how to apply one kind of disturbance, its largest amount, and what that means."""

    apply: Callable[[np.ndarray, float, np.random.Generator], np.ndarray]
    max_amount: float
    meaning: str


_KINDS = {
    "shift": _DisturbanceKind(_shift, 0.5, "a share of the side, as in shift=0.08 or shift=10/128"),
    "rotate": _DisturbanceKind(_rotate, 180, "degrees"),
    "noise": _DisturbanceKind(_add_noise, 1, "a deviation, for grey levels from 0 to 1"),
    "contrast": _DisturbanceKind(_scale_contrast, 100, "a gain"),
    "gamma": _DisturbanceKind(_apply_gamma, 100, "an exponent"),
}
_GEOMETRIC_KINDS = ("shift", "rotate")


@dataclasses.dataclass(frozen=True)
class Disturbance:
    """Applies one change, such as a shift or noise, to films and their masks.

    A film's random direction or noise depends only on its id, so every model sees the same films.

    Attributes:
        label: its name in the tables, such as "shift=10/128".
        kind: "shift", "rotate", "noise", "contrast" or "gamma".
        amount: a fraction of the side, degrees, a standard deviation, a gain or an exponent.
    """

    label: str
    kind: str
    amount: float

    @classmethod
    def parse(cls, text: str) -> "Disturbance":
        """Reads one item of `--robustness`, such as "rotate=10" or "shift=10/128".

        Raises:
            InputError: if the kind is unknown, or the amount is out of its range.
        """
        kind, _, number = (part.strip() for part in text.lower().partition("="))
        if kind not in _KINDS:
            raise InputError(f"--robustness has no kind {kind!r}. {suggest(kind, _KINDS)}")
        _, max_amount, meaning = _KINDS[kind]
        try:
            amount = float(Fraction(number))
        except (ValueError, ArithmeticError):
            amount = math.nan
        if not 0 < amount <= max_amount:
            raise InputError(
                f"In {text!r}, give {kind} a number above 0, up to {max_amount}: {meaning}."
            )
        return cls(f"{kind}={number}", kind, amount)

    def __call__(self, case: Case, film: Film, masks: Masks) -> tuple[Film, dict[str, np.ndarray]]:
        """Returns the disturbed film and its masks, which are moved if the film is."""
        seed = list(hashlib.sha256(ascii(case.id).encode()).digest())

        def disturb(image: np.ndarray) -> np.ndarray:
            # Each image starts from the same seed, so that the masks move as the film does.
            return _KINDS[self.kind].apply(image, self.amount, np.random.default_rng(seed))

        fill = 0.0
        if self.kind in _GEOMETRIC_KINDS:
            masks = {name: disturb(mask * np.uint8(255)) > 127 for name, mask in masks.items()}
            # The darkest grey fills what is uncovered. Black would lower a pale film's contrast.
            fill = float(np.percentile(film.pixels[::4, ::4], 0.5))
        pixels = disturb(film.pixels - fill) + fill
        return dataclasses.replace(film, pixels=pixels.clip(0, 1)), dict(masks)
