"""The cardiothoracic ratio: the heart's horizontal extent over that of both lungs together."""

from typing import Any, NamedTuple

import numpy as np

from jcxr.imaging.morphology import remove_small_components
from jcxr.imaging.structures import Masks

ENLARGED = 0.5


class Span(NamedTuple):
    """A structure's leftmost and rightmost pixels, each as (x, y)."""

    left: tuple[int, int]
    right: tuple[int, int]

    @property
    def width(self) -> int:
        return self.right[0] - self.left[0] + 1


class Measurement(NamedTuple):
    ctr: float
    heart: Span
    chest: Span


def extent(columns: Any) -> tuple[Any, Any]:
    """The first and the last true entry of `columns` (W,)."""
    return columns.argmax(), len(columns) - 1 - columns[::-1].argmax()


def ratio(heart: Any, lungs: Any) -> Any:
    """The CTR from the columns (W,) that each structure occupies, in NumPy or under `jax.vmap`.

    It is NaN unless the heart is narrower than the chest and lungs lie on both sides of its centre.
    """
    (a, b), (c, d) = extent(heart), extent(lungs)
    value = (b - a + 1) / (d - c + 1)
    centre = (a + b) / 2
    valid = heart.any() & lungs.any() & (value < 1) & (c < centre) & (centre < d)
    return heart.__array_namespace__().where(valid, value, np.nan)


def can_measure(names: Masks | set[str]) -> bool:
    return "heart" in names and "lungs" in names


def measure(masks: Masks, *, has_specks: bool = True) -> Measurement | None:
    """The CTR of `masks`, without any specks; None if they do not give one."""
    sides = [masks[name] for name in ("left_lung", "right_lung") if name in masks]
    if not can_measure(masks) or not all(side.any() for side in sides):
        return None
    both = [
        remove_small_components(masks[name]) if has_specks else masks[name]
        for name in ("heart", "lungs")
    ]
    columns = [mask.any(0) for mask in both]
    if np.isnan(value := ratio(*columns)):
        return None
    heart, chest = (
        Span(*((int(x), int(np.median(np.flatnonzero(mask[:, x])))) for x in ends))
        for mask, ends in zip(both, map(extent, columns), strict=True)
    )
    return Measurement(float(value), heart, chest)
