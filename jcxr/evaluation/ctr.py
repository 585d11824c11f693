"""The cardiothoracic ratio: the heart's horizontal extent over that of both lungs together."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jcxr.evaluation.overlap import pad_to_bucket
from jcxr.imaging.morphology import without_specks
from jcxr.imaging.structures import Masks

ENLARGED = 0.5

_WIDEST = 2**15  # Films of any width up to this share one compiled program.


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


def extent(columns: jax.Array) -> jax.Array:
    """The first and the last true entry of `columns` (W,)."""
    return jnp.stack([columns.argmax(), len(columns) - 1 - columns[::-1].argmax()])


def ratio(heart: jax.Array, lungs: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The CTR, and both extents, from the columns (W,) that each structure occupies.

    It is NaN unless the heart is narrower than the chest and lungs lie on both sides of its centre.
    """
    (a, b), (c, d) = extents = jax.vmap(extent)(jnp.stack([heart, lungs]))
    value = (b - a + 1) / (d - c + 1)
    centre = (a + b) / 2
    valid = heart.any() & lungs.any() & (value < 1) & (c < centre) & (centre < d)
    return jnp.where(valid, value, jnp.nan), extents


ratios = jax.jit(jax.vmap(ratio))


def can_measure(names: Masks | set[str]) -> bool:
    return "heart" in names and "lungs" in names


def measure(masks: Masks, *, has_specks: bool = True) -> Measurement | None:
    """The CTR of `masks`, without any specks; None if they do not give one."""
    sides = [masks[name] for name in ("left_lung", "right_lung") if name in masks]
    if not can_measure(masks) or not all(side.any() for side in sides):
        return None
    both = [
        without_specks(masks[name]) if has_specks else masks[name] for name in ("heart", "lungs")
    ]
    value, extents = jax.device_get(
        ratios(*(pad_to_bucket(np.atleast_2d(mask.any(0)), _WIDEST) for mask in both))
    )
    if np.isnan(value[0]):
        return None
    heart, chest = (
        Span(*((int(x), int(np.median(np.flatnonzero(mask[:, x])))) for x in ends))
        for mask, ends in zip(both, extents[0], strict=True)
    )
    # From the whole widths, since float32 could round exactly a half to just above it.
    return Measurement(heart.width / chest.width, heart, chest)
