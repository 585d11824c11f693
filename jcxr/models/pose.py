"""PDNet's position and direction module: where a chest lies in its film, and how it is turned.

It works on a grid of `GRID` cells a side. A pose turns the template about the grid's middle, and
then shifts it.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from scipy import ndimage

from jcxr.data.batch import Batch

GRID = 32
DEGREES = np.arange(-32, 33, 4, dtype=np.float32)  # Clockwise.

_REACH = 8  # The largest shift along each axis, in cells.
_CLUSTERS_A_SIDE = 12
_COMPACTNESS = 0.1  # Equation 8's m, for grey levels from 0 to 1.
_ROUNDS = 2
_RADIUS = 0.38  # Of the disc of the template that is compared.
_TEMPERATURE = 0.01

_PLACES = np.arange(GRID, dtype=np.float32) - (GRID - 1) / 2
_DISC = (np.hypot(_PLACES, _PLACES[:, None]) < _RADIUS * GRID).astype(np.float32)


class Template(NamedTuple):
    """The mean training film, at each of `DEGREES`.

    Attributes:
        greys: (GRID, GRID, angles), of its clustered picture.
        mask: likewise, how often a cell is covered by the structure that is most often there.
    """

    greys: Any
    mask: Any


class Pose(NamedTuple):
    """Of each film. `angles` (N, angles) holds the weight of each of `DEGREES`."""

    right: jax.Array
    down: jax.Array
    angles: jax.Array

    @property
    def degrees(self) -> jax.Array:
        return self.angles @ DEGREES


def resample(x: Any, shape: tuple[int, ...], extent: tuple[float, ...] = (1, 1)) -> jax.Array:
    """Antialiased `x` (N, H, W, C) at `shape`, which spans `extent` times as much as `x` does."""

    def weights(old: int, new: int, span: float) -> np.ndarray:
        step = span * old / new
        places = np.minimum((np.arange(new) + 0.5) * step - 0.5, old - 1)
        tents = np.maximum(1 - np.abs(places[:, None] - np.arange(old)) / max(step, 1), 0)
        return (tents / tents.sum(1, keepdims=True)).astype(np.float32)

    return jnp.einsum("nhwc,ih,jw->nijc", x, *map(weights, x.shape[1:3], shape, extent))


def cluster(greys: jax.Array) -> jax.Array:
    """Gives each cell of `greys` (N, GRID, GRID) the mean grey of its cluster.

    A cell joins the centre with the least sqrt((d_grey / m)^2 + (d_place / S)^2), where
    S^2 is the number of cells over the number of clusters: the paper's equation 8, from SLIC.
    """

    def points(greys: jax.Array) -> jax.Array:
        side = greys.shape[1]
        places = (np.indices((side, side), np.float32) + 0.5) / side - 0.5
        planes = [jnp.broadcast_to(x * _CLUSTERS_A_SIDE, greys.shape) for x in places]
        return jnp.stack([greys / _COMPACTNESS, *planes], 1).reshape(-1, 3, side * side)

    cells = points(greys)
    centres = points(resample(greys[..., None], (_CLUSTERS_A_SIDE,) * 2)[..., 0])
    for _ in range(_ROUNDS):
        likeness = _sum("ndk,ndi->nki", centres, cells) - (centres * centres).sum(1)[..., None] / 2
        members = (likeness >= likeness.max(1, keepdims=True)).astype(jnp.float32)
        total, count = _sum("nki,ndi->ndk", members, cells), members.sum(2)[:, None]
        centres = jnp.where(count > 0, total / jnp.maximum(count, 1), centres)
    means = _sum("nk,nki->ni", centres[:, 0], members) / members.sum(1)
    return _COMPACTNESS * means.reshape(greys.shape)


def estimate(films: jax.Array, template: Template) -> Pose:
    """The pose in which `template` best overlaps each of `films` (N, H, W, 1), once clustered.

    Overlap is the correlation over the part of the template's disc that the film holds. Poses
    near the best are averaged, which places the result between the grid's steps.
    """

    def slide(x: jax.Array, *kernels: Any) -> list[jax.Array]:
        kernel = jnp.concatenate(kernels, -1) * _DISC[..., None]
        sums = lax.conv_general_dilated(
            x[..., None],
            kernel[:, :, None],
            (1, 1),
            [(_REACH, _REACH)] * 2,
            dimension_numbers=("NHWC", "HWIO", "NHWC"),
            precision="highest",
        )
        return jnp.split(sums, np.cumsum([k.shape[-1] for k in kernels[:-1]]), -1)

    x, t, one = _clustered(films) - 0.5, template.greys - 0.5, np.ones((GRID, GRID, 1), np.float32)
    n, sum_t, sum_tt = slide(jnp.ones((1, GRID, GRID)), one, t, t * t)
    (sum_x, sum_xt), (sum_xx,) = slide(x, one, t), slide(x * x, one)
    spread = (sum_xx - sum_x * sum_x / n) * (sum_tt - sum_t * sum_t / n)
    overlap = (sum_xt - sum_x * sum_t / n) * lax.rsqrt(jnp.maximum(spread, 1e-3))
    weights = jax.nn.softmax(overlap / _TEMPERATURE, axis=(1, 2, 3))
    shifts = np.arange(-_REACH, _REACH + 1, dtype=np.float32)
    return Pose(weights.sum((1, 3)) @ shifts, weights.sum((2, 3)) @ shifts, weights.sum((1, 2)))


def position_masks(pose: Pose) -> jax.Array:
    """H, V, HS, VS and G, moved with the chest: (N, GRID, GRID, 5), each from -1 to 1."""
    right, down, turn = (x[:, None, None] for x in (*pose[:2], pose.degrees * (np.pi / 180)))
    x, y = (_PLACES - right) * (2 / GRID), (_PLACES[:, None] - down) * (2 / GRID)
    u, v = jnp.cos(turn) * x + jnp.sin(turn) * y, jnp.cos(turn) * y - jnp.sin(turn) * x
    stripes = jnp.cos(4 * np.pi * v), jnp.cos(4 * np.pi * u)
    return jnp.stack([u, v, *stripes, 2 * jnp.exp(-2 * (u * u + v * v)) - 1], axis=-1)


def expected_mask(pose: Pose, template: Template) -> jax.Array:
    """The template's mask, moved likewise: (N, GRID, GRID, 1)."""

    def tents(shift: jax.Array) -> jax.Array:
        return jnp.maximum(1 - jnp.abs(_PLACES[:, None] - _PLACES - shift[:, None, None]), 0)

    turned = jnp.einsum("hwa,na->nhw", template.mask, pose.angles)
    return jnp.einsum("nhw,nih,njw->nij", turned, tents(pose.down), tents(pose.right))[..., None]


def learn_template(batches: Iterable[Batch]) -> Template:
    """Averages films and masks, each film shifted so that its masks lie where they mostly do."""

    @jax.jit
    def shrink(batch: Batch) -> tuple[jax.Array, jax.Array, jax.Array]:
        masks = resample(jnp.moveaxis(batch.masks, 1, -1) / 255, (GRID, GRID))
        return _clustered(batch.image), masks, batch.labelled

    arrays = [np.concatenate(x) for x in zip(*map(shrink, batches), strict=True)]
    greys, masks, labelled = (x[arrays[2].any(1)] for x in arrays)
    areas = masks.sum((1, 2))
    shown = labelled & (areas > 0)
    centroids = np.stack([masks.sum(axis).swapaxes(1, 2) @ _PLACES for axis in (2, 1)])
    centroids /= np.maximum(areas, 1e-6)
    offsets = _mean(_mean(centroids, shown, 1)[:, None] - centroids, shown, 2)
    planes = np.concatenate([greys[..., None], masks], axis=-1)
    aligned = [
        ndimage.shift(plane, (*offset, 0), order=1, mode="nearest")
        for plane, offset in zip(planes, offsets.T, strict=True)
    ]
    counted = np.c_[np.ones(len(planes), bool), labelled]
    mean = _mean(np.array(aligned), counted[:, None, None], 0)
    turned = [ndimage.rotate(mean, -a, reshape=False, order=1, mode="nearest") for a in DEGREES]
    bank = np.stack(turned, axis=-1, dtype=np.float32)
    return Template(bank[:, :, 0].copy(), bank[:, :, 1:].max(2))


def _clustered(films: jax.Array) -> jax.Array:
    return cluster(resample(films, (GRID, GRID))[..., 0])


def _mean(values: np.ndarray, counted: np.ndarray, axis: int) -> np.ndarray:
    counted = np.broadcast_to(counted, values.shape)
    return (values * counted).sum(axis) / np.maximum(counted.sum(axis), 1)


def _sum(subscripts: str, *operands: jax.Array) -> jax.Array:
    """Distances are small differences of large products, too fine for a GPU's default."""
    return jnp.einsum(subscripts, *operands, precision="highest")
