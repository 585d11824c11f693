"""Test-time augmentation: averages a network's output over shifted and mirrored images."""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jcxr.imaging.structures import mirror_name
from jcxr.inference.options import PredictOptions

# Maps images (N, H, W) to probabilities (N, K, H, W).
Forward = Callable[[jax.Array], jax.Array]

# Down and to the right, as fractions of the image's side.
_SHIFTS = ((0, 0), (0.02, -0.03), (-0.037, 0.012), (0.03, 0.044))


def average_augmented(
    function: Forward, images: jax.Array, names: Sequence[str], options: PredictOptions
) -> jax.Array:
    """Averages `function` over the copies of `images` (N, S, S) that `options` ask for.

    Mirror images are left out if one of the structures `names` lacks its other side.
    """
    use_flips = options.average_flips and {*map(mirror_name, names)} == {*names}
    count = 1
    if options.average_shifts:
        count = len(_SHIFTS) // 2 if use_flips else len(_SHIFTS)
    shifts = np.rint(images.shape[-1] * np.array(_SHIFTS[:count])).astype(int).tolist()

    def shifted(images: jax.Array) -> jax.Array:
        return average_shifts(function, images, shifts)

    return average_flips(shifted, images, names) if use_flips else shifted(images)


def average_shifts(
    function: Forward, images: jax.Array, shifts: Sequence[Sequence[int]]
) -> jax.Array:
    """Averages `function` over shifted images, each pixel over the copies that show it.

    Args:
        shifts: pairs of how far down and how far to the right, in pixels.
    """
    copies = [_shift(images, down, right) for down, right in shifts]
    outputs = jnp.split(function(jnp.concatenate(copies)), len(shifts))
    total = sum(
        _shift(output, -down, -right) for output, (down, right) in zip(outputs, shifts, strict=True)
    )
    ones = jnp.ones(images.shape[1:], images.dtype)
    counts = jnp.stack([_shift(ones, -down, -right) for down, right in shifts]).sum(0)
    return total / counts


def average_flips(function: Forward, images: jax.Array, names: Sequence[str]) -> jax.Array:
    """Averages `function` over `images` and their mirror images, whose left and right swap.

    Args:
        names: the structure of each channel. It is empty if the output is itself an image.
    """
    outputs = function(jnp.concatenate([images, jnp.flip(images, -1)]))
    plain, mirrored = jnp.split(outputs, 2)
    mirrored = jnp.flip(mirrored, -1)
    if names:
        channels = jnp.split(mirrored, len(names), axis=1)
        swapped = [channels[names.index(mirror_name(name))] for name in names]
        mirrored = jnp.concatenate(swapped, axis=1)
    return (plain + mirrored) / 2


def _shift(x: jax.Array, down: int, right: int) -> jax.Array:
    """Moves the last two axes of `x` by whole pixels, and fills the gap with zeros."""
    padding = [(0, 0, 0)] * (x.ndim - 2) + [(down, -down, 0), (right, -right, 0)]
    return lax.pad(x, jnp.zeros((), x.dtype), padding)
