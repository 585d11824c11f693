"""The tuberculosis paper's losses, for a softmax. They take and give what those of `losses` do.

Overlaps are pooled over the batch, on all devices. Film by film, the many films without lesions
would teach a network to mark nothing.
"""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np

from jcxr.imaging.structures import Structures
from jcxr.ops import collectives
from jcxr.training import losses
from jcxr.training.data_parallel import AXIS

# From the shares of all pixels that are hit, missed and falsely marked.
Overlap = Callable[[jax.Array, jax.Array, jax.Array], jax.Array]

_SMOOTHING = 1e-3  # As a share of all pixels.


def dice(hit: jax.Array, missed: jax.Array, false: jax.Array) -> jax.Array:
    return _tversky(hit, (missed + false) / 2)


def iou(hit: jax.Array, missed: jax.Array, false: jax.Array) -> jax.Array:
    return _tversky(hit, missed + false)


def focal_tversky(hit: jax.Array, missed: jax.Array, false: jax.Array) -> jax.Array:
    """(1 - TP / (TP + 0.7 FN + 0.3 FP)) ^ 0.75, with the values of Abraham and Khan (2019)."""
    return (_tversky(hit, 0.7 * missed + 0.3 * false) + 1e-7) ** 0.75


def _tversky(hit: jax.Array, errors: jax.Array) -> jax.Array:
    return errors / (hit + errors)


def pooled(
    logits: jax.Array,
    targets: jax.Array,
    labelled: jax.Array,
    *,
    structures: Structures,
    overlaps: Sequence[Overlap] = (),
    entropy: float = 0,
) -> jax.Array:
    """The sum of `overlaps`, each a mean over structures, and `entropy` times the cross-entropy."""
    total, count = jnp.zeros(len(logits)), len(structures.names)
    if entropy:
        weights = np.full(count + 1, entropy, np.float32)
        total += losses.balanced_softmax(
            logits, targets, labelled, structures=structures, weights=weights
        )
    if not overlaps:
        return total
    p = losses.append_unions(jax.nn.softmax(logits, 1)[:, :count], structures)
    if count > 1:  # A pixel that two structures mark is the front one's.
        own = losses.allowed_classes(targets, labelled, structures)[:, :count]
        covered = (targets[:, :count] > 0.5) & ~own
        targets = jnp.concatenate([targets[:, :count] * ~covered, targets[:, count:]], 1)
    areas = [x.mean((2, 3)) for x in (p * targets, (1 - p) * targets, p * (1 - targets))]
    *sums, films = collectives.total((jnp.stack([*areas, labelled]) * labelled).sum(1), AXIS)
    hit, missed, false = (x / jnp.maximum(films, 1) for x in sums)
    # Smoothed hits reward marking nothing, from which only cross-entropy leads a network back.
    hit, missed = (hit + _SMOOTHING, missed) if entropy else (hit, missed + 1e-6)
    each = sum(overlap(hit, missed, false) for overlap in overlaps)
    return total + jnp.where(films > 0, each, 0).sum() / jnp.maximum((films > 0).sum(), 1)
