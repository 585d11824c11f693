"""Changes to test films that a model should withstand. True masks move with their film."""

import dataclasses
import hashlib
import math
from collections.abc import Callable
from fractions import Fraction

import numpy as np

from jcxr.data.case import Case
from jcxr.errors import InputError, suggest
from jcxr.imaging import geometry
from jcxr.imaging.structures import Masks
from jcxr.io.film import Film

NONE = "none"
USUAL = "shift=0.08,shift=0.16,rotate=10,rotate=20,noise=0.05,contrast=2,gamma=0.5,gamma=2"

_NOISE_GRID = 256  # Noise in every pixel of a large film would vanish when it is scaled down.


def _shift(x: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    direction = rng.uniform(0, 2 * math.pi)
    return geometry.move(x, right=share * math.cos(direction), down=share * math.sin(direction))


def _rotate(x: np.ndarray, degrees: float, rng: np.random.Generator) -> np.ndarray:
    return geometry.move(x, degrees=degrees * rng.choice([-1, 1]))


def _noise(x: np.ndarray, deviation: float, rng: np.random.Generator) -> np.ndarray:
    cells = np.ix_(*(np.arange(side) * _NOISE_GRID // side for side in x.shape))
    return x + deviation * rng.standard_normal((_NOISE_GRID,) * 2, np.float32)[cells]


# Each kind's function, its largest amount, and what that amount means.
_KINDS: dict[str, tuple[Callable[..., np.ndarray], float, str]] = {
    "shift": (_shift, 0.5, "a share of the side, as in shift=0.08 or shift=10/128"),
    "rotate": (_rotate, 180, "degrees"),
    "noise": (_noise, 1, "a deviation, for grey levels from 0 to 1"),
    "contrast": (lambda x, gain, _: x.mean() + gain * (x - x.mean()), 100, "a gain"),
    "gamma": (lambda x, exponent, _: x**exponent, 100, "an exponent"),
}


@dataclasses.dataclass(frozen=True)
class Disturbance:
    """A film's direction or noise depends on its id alone, so every model meets the same."""

    label: str
    kind: str
    amount: float

    @classmethod
    def parse(cls, text: str) -> "Disturbance":
        kind, _, number = (part.strip() for part in text.lower().partition("="))
        if kind not in _KINDS:
            raise InputError(f"--robustness has no kind {kind!r}. {suggest(kind, _KINDS)}")
        _, most, meaning = _KINDS[kind]
        try:
            amount = float(Fraction(number))
        except (ValueError, ArithmeticError):
            amount = math.nan
        if not 0 < amount <= most:
            raise InputError(f"In {text!r}, give {kind} a number above 0, up to {most}: {meaning}.")
        return cls(f"{kind}={number}", kind, amount)

    def __call__(self, case: Case, film: Film, masks: Masks) -> tuple[Film, dict[str, np.ndarray]]:
        def change(x: np.ndarray) -> np.ndarray:
            rng = np.random.default_rng(list(hashlib.sha256(ascii(case.id).encode()).digest()))
            return _KINDS[self.kind][0](x, self.amount, rng)

        dark = 0.0
        if self.kind in ("shift", "rotate"):
            masks = {name: change(mask * np.uint8(255)) > 127 for name, mask in masks.items()}
            # This fills what is uncovered. Black would also lower a pale film's contrast.
            dark = float(np.percentile(film.pixels[::4, ::4], 0.5))
        pixels = change(film.pixels - dark) + dark
        return dataclasses.replace(film, pixels=pixels.clip(0, 1)), dict(masks)
