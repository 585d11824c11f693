"""Estimates where a chest lies in its film and how it is rotated: PDNet's module F_pd.

Films are shrunk to `GRID` x `GRID` cells and compared with a template, the mean training film. A
pose rotates the template about the grid's centre, and then shifts it.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from scipy import ndimage

from jcxr.data.batch import Batch
from jcxr.imaging.interpolation import triangle_kernel
from jcxr.ops.resampling import resize_antialiased

GRID = 32
DEGREES = np.arange(-32, 33, 4, dtype=np.float32)  # The rotations that are tried, clockwise.

_MAX_SHIFT = 8  # Along each axis, in cells.
_CLUSTERS_PER_SIDE = 12
_COMPACTNESS = 0.1  # Equation 8's m, for grey levels from 0 to 1.
_CLUSTER_ITERATIONS = 2
_DISC_RADIUS = 0.38  # Of the part of the template that is compared, as a fraction of its side.
_TEMPERATURE = 0.01  # Of the softmax over the poses' correlations.

_COORDINATES = np.arange(GRID, dtype=np.float32) - (GRID - 1) / 2  # In cells from the centre.
_DISC = (np.hypot(_COORDINATES, _COORDINATES[:, None]) < _DISC_RADIUS * GRID).astype(np.float32)


class Template(NamedTuple):
    """Holds the mean training film and mask, rotated by each of `DEGREES`.

    Attributes:
        greys: (GRID, GRID, angles), the mean of the clustered films.
        mask: (GRID, GRID, angles), how often each cell is covered by the structure that is most
            often there.
    """

    greys: Any
    mask: Any


class Pose(NamedTuple):
    """Holds the shift and the rotation of each film's chest, relative to the template.

    Attributes:
        right: (N,), the shift towards the image's right, in cells.
        down: (N,), the shift towards its bottom, in cells.
        angles: (N, angles), the weight of each of `DEGREES`. A film's weights sum to 1.
    """

    right: jax.Array
    down: jax.Array
    angles: jax.Array

    @property
    def degrees(self) -> jax.Array:
        """Returns each film's clockwise rotation, (N,)."""
        return self.angles @ DEGREES


def cluster(greys: jax.Array) -> jax.Array:
    """Gives each cell of `greys` (N, GRID, GRID) the mean grey of its superpixel.

    This is k-means with SLIC's distance, the paper's equation 8: sqrt((d_c / m)^2 + (d_s / S)^2).
    d_c is the difference in grey, d_s the distance in cells, and S^2 the number of cells over the
    number of clusters.
    """

    def to_points(greys: jax.Array) -> jax.Array:
        """Returns (N, 3, cells): grey, row and column, scaled so that equation 8 is Euclidean."""
        side = greys.shape[1]
        coordinates = (np.indices((side, side), np.float32) + 0.5) / side - 0.5
        rows, columns = (jnp.broadcast_to(x * _CLUSTERS_PER_SIDE, greys.shape) for x in coordinates)
        return jnp.stack([greys / _COMPACTNESS, rows, columns], 1).reshape(-1, 3, side * side)

    cells = to_points(greys)
    seeds = resize_antialiased(greys[..., None], (_CLUSTERS_PER_SIDE, _CLUSTERS_PER_SIDE))
    centres = to_points(seeds[..., 0])
    for _ in range(_CLUSTER_ITERATIONS):
        # The centre c that is nearest to a cell x has the largest c.x - c.c / 2.
        products = _precise_einsum("ndk,ndi->nki", centres, cells)
        closeness = products - (centres * centres).sum(1)[..., None] / 2
        members = (closeness >= closeness.max(1, keepdims=True)).astype(jnp.float32)
        sums = _precise_einsum("nki,ndi->ndk", members, cells)
        counts = members.sum(2)[:, None]
        centres = jnp.where(counts > 0, sums / jnp.maximum(counts, 1), centres)
    means = _precise_einsum("nk,nki->ni", centres[:, 0], members) / members.sum(1)
    return _COMPACTNESS * means.reshape(greys.shape)


def estimate(films: jax.Array, template: Template) -> Pose:
    """Returns the pose in which `template` best matches each of `films` (N, H, W, 1).

    A match is the normalised cross-correlation with the clustered film, over the part of the
    template's central disc that lies inside the film. Poses near the best are averaged, so the
    result can lie between the steps of the search.
    """
    x = _shrink_and_cluster(films) - 0.5
    t = template.greys - 0.5
    ones = np.ones((GRID, GRID, 1), np.float32)
    count, sum_t, sum_tt = _correlate(jnp.ones((1, GRID, GRID)), [ones, t, t * t])
    sum_x, sum_xt = _correlate(x, [ones, t])
    (sum_xx,) = _correlate(x * x, [ones])

    variances = (sum_xx - sum_x * sum_x / count) * (sum_tt - sum_t * sum_t / count)
    covariance = sum_xt - sum_x * sum_t / count
    correlation = covariance * lax.rsqrt(jnp.maximum(variances, 1e-3))

    weights = jax.nn.softmax(correlation / _TEMPERATURE, axis=(1, 2, 3))  # (N, down, right, angles)
    shifts = np.arange(-_MAX_SHIFT, _MAX_SHIFT + 1, dtype=np.float32)
    return Pose(
        right=weights.sum((1, 3)) @ shifts,
        down=weights.sum((2, 3)) @ shifts,
        angles=weights.sum((1, 2)),
    )


def position_masks(pose: Pose) -> jax.Array:
    """Returns the paper's five position masks, moved with the chest: (N, GRID, GRID, 5).

    They are a horizontal and a vertical ramp (H, V), horizontal and vertical stripes (HS, VS), and
    a central Gaussian (G). Each runs from -1 to 1 over the template.
    """
    radians = pose.degrees * (np.pi / 180)
    right, down, angle = (x[:, None, None] for x in (pose.right, pose.down, radians))
    x = (_COORDINATES - right) * (2 / GRID)
    y = (_COORDINATES[:, None] - down) * (2 / GRID)
    h = jnp.cos(angle) * x + jnp.sin(angle) * y
    v = jnp.cos(angle) * y - jnp.sin(angle) * x
    horizontal_stripes = jnp.cos(4 * np.pi * v)
    vertical_stripes = jnp.cos(4 * np.pi * h)
    gaussian = 2 * jnp.exp(-2 * (h * h + v * v)) - 1
    return jnp.stack([h, v, horizontal_stripes, vertical_stripes, gaussian], axis=-1)


def expected_mask(pose: Pose, template: Template) -> jax.Array:
    """Returns the template's mask, moved with the chest: (N, GRID, GRID, 1)."""

    def shift_weights(shift: jax.Array) -> jax.Array:
        return triangle_kernel(_COORDINATES[:, None] - _COORDINATES - shift[:, None, None])

    rotated = jnp.einsum("hwa,na->nhw", template.mask, pose.angles)
    row_weights = shift_weights(pose.down)
    column_weights = shift_weights(pose.right)
    return jnp.einsum("nhw,nih,njw->nij", rotated, row_weights, column_weights)[..., None]


def learn_template(batches: Iterable[Batch]) -> Template:
    """Averages labelled films and their masks, each shifted to align the masks' centroids."""

    @jax.jit
    def shrink(batch: Batch) -> tuple[jax.Array, jax.Array, jax.Array]:
        masks = resize_antialiased(jnp.moveaxis(batch.masks, 1, -1) / 255, (GRID, GRID))
        return _shrink_and_cluster(batch.image), masks, batch.labelled

    shrunk = [shrink(batch) for batch in batches]
    greys, masks, labelled = (np.concatenate(arrays) for arrays in zip(*shrunk, strict=True))
    has_labels = labelled.any(1)
    greys, masks, labelled = (x[has_labels] for x in (greys, masks, labelled))

    planes = np.concatenate([greys[..., None], masks], axis=-1)
    aligned = [
        ndimage.shift(film, (down, right, 0), order=1, mode="nearest")
        for film, (down, right) in zip(planes, _aligning_shifts(masks, labelled), strict=True)
    ]
    # Every film counts towards the greys, but only towards the masks that are labelled in it.
    counted = np.column_stack([np.ones(len(planes), bool), labelled])
    mean = _masked_mean(np.array(aligned), counted[:, None, None], axis=0)

    rotations = [
        ndimage.rotate(mean, -degrees, reshape=False, order=1, mode="nearest")
        for degrees in DEGREES
    ]
    rotated = np.stack(rotations, axis=-1, dtype=np.float32)
    return Template(greys=rotated[:, :, 0].copy(), mask=rotated[:, :, 1:].max(2))


def _aligning_shifts(masks: np.ndarray, labelled: np.ndarray) -> np.ndarray:
    """Returns (N, 2), the shifts down and right that bring structures to their mean centroids.

    Args:
        masks: (N, GRID, GRID, structures), from 0 to 1.
        labelled: (N, structures), whether each mask is known.
    """
    areas = masks.sum((1, 2))
    present = labelled & (areas > 0)
    centroids = np.stack([masks.sum(axis).swapaxes(1, 2) @ _COORDINATES for axis in (2, 1)])
    centroids /= np.maximum(areas, 1e-6)  # (2, N, structures)
    mean_centroids = _masked_mean(centroids, present, axis=1)
    return _masked_mean(mean_centroids[:, None] - centroids, present, axis=2).T


def _correlate(images: jax.Array, kernels: list[Any]) -> list[jax.Array]:
    """Sums the products of images and kernels over the central disc, at every shift.

    Maps `images` (N, GRID, GRID), and each kernel (GRID, GRID, K), to (N, shifts, shifts, K).
    """
    kernel = jnp.concatenate(kernels, -1) * _DISC[..., None]
    sums = lax.conv_general_dilated(
        images[..., None],
        kernel[:, :, None],
        window_strides=(1, 1),
        padding=[(_MAX_SHIFT, _MAX_SHIFT)] * 2,
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
        precision="highest",
    )
    return jnp.split(sums, np.cumsum([k.shape[-1] for k in kernels[:-1]]), -1)


def _shrink_and_cluster(films: jax.Array) -> jax.Array:
    return cluster(resize_antialiased(films, (GRID, GRID))[..., 0])


def _masked_mean(values: np.ndarray, counted: np.ndarray, axis: int) -> np.ndarray:
    """Averages the `values` that are `counted` along `axis`, and gives 0 where none is."""
    counted = np.broadcast_to(counted, values.shape)
    return (values * counted).sum(axis) / np.maximum(counted.sum(axis), 1)


def _precise_einsum(subscripts: str, *operands: jax.Array) -> jax.Array:
    """Contracts in full float32, which the default precision does not promise.

    The clusters' distances are small differences of large products.
    """
    return jnp.einsum(subscripts, *operands, precision="highest")
