"""Removes small connected components in pure JAX, for the CTR under `jax.jit` and `jax.vmap`.

The result equals that of `imaging.morphology.remove_small_components`, which uses SciPy. Calling
that through `jax.pure_callback` is no substitute: on a single CPU core, large masks can hang it.
"""

import jax
import jax.numpy as jnp
from jax import lax

from jcxr.imaging.morphology import MIN_COMPONENT_FRACTION

_MAX_AREA_RATIO = round(1 / MIN_COMPONENT_FRACTION)  # Of the largest component to any that is kept.


@jax.jit
def remove_small_components(mask: jax.Array) -> jax.Array:
    """Drops the components of a bool (H, W) mask that have under a tenth of the largest's area."""
    labels = _label(mask)
    areas = jnp.zeros(mask.size, jnp.int32).at[labels].add(mask)
    min_area = (areas.max() + _MAX_AREA_RATIO - 1) // _MAX_AREA_RATIO
    return mask & (areas[labels] >= min_area)


def _label(mask: jax.Array) -> jax.Array:
    """Labels each pixel with the least flat index in its component, or in the background its own.

    Components are 4-connected. This is a parallel union-find, after Shiloach and Vishkin (1982):
    a label points to a parent pixel, and each round shortens the paths to the roots.
    """
    no_label = mask.size

    def merge(state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        labels, _ = state
        padded = jnp.pad(jnp.where(mask, labels, no_label), 1, constant_values=no_label)
        vertical = jnp.minimum(padded[:-2, 1:-1], padded[2:, 1:-1])
        horizontal = jnp.minimum(padded[1:-1, :-2], padded[1:-1, 2:])
        least_neighbour = jnp.where(mask, jnp.minimum(vertical, horizontal), no_label)
        # Each pixel offers its neighbours' least label to its parent, then skips up its tree.
        parents = labels.ravel().at[labels].min(least_neighbour)
        merged = parents[parents[labels]]
        return merged, (merged != labels).any()

    indices = jnp.arange(mask.size, dtype=jnp.int32).reshape(mask.shape)
    labels, _ = lax.while_loop(lambda state: state[1], merge, (indices, jnp.array(True)))
    return labels
