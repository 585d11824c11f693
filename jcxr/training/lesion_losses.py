"""Defines the tuberculosis paper's losses, for a softmax over lesions.

Overlaps are pooled over the batch, on all devices. Taken film by film, the many films without
lesions would teach a network to predict nothing.

`tp`, `fn` and `fp` are soft true positives, false negatives and false positives: the means of
p t, (1 - p) t and p (1 - t) over all pixels, for probabilities p and targets t.
"""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np

from jcxr.imaging.structures import Structures
from jcxr.ops import collectives
from jcxr.training import losses
from jcxr.training.data_parallel import AXIS

# Maps tp, fn and fp, each (K,), to the loss of each of K structures.
OverlapLoss = Callable[[jax.Array, jax.Array, jax.Array], jax.Array]

_SMOOTHING = 1e-3  # As a fraction of all pixels.


def dice(tp: jax.Array, fn: jax.Array, fp: jax.Array) -> jax.Array:
    """Returns the Dice loss, 1 - 2 tp / (2 tp + fn + fp), elementwise."""
    return _tversky_loss(tp, (fn + fp) / 2)


def iou(tp: jax.Array, fn: jax.Array, fp: jax.Array) -> jax.Array:
    """Returns the IoU or Jaccard loss, 1 - tp / (tp + fn + fp), elementwise."""
    return _tversky_loss(tp, fn + fp)


def focal_tversky(tp: jax.Array, fn: jax.Array, fp: jax.Array) -> jax.Array:
    """Returns the focal Tversky loss, (1 - tp / (tp + 0.7 fn + 0.3 fp)) ^ 0.75, elementwise.

    The constants are those of Abraham and Khan (2019).
    """
    return (_tversky_loss(tp, 0.7 * fn + 0.3 * fp) + 1e-7) ** 0.75


def _tversky_loss(tp: jax.Array, errors: jax.Array) -> jax.Array:
    """Returns 1 - tp / (tp + errors), where `errors` is a weighted sum of fn and fp."""
    return errors / (tp + errors)


def pooled(
    logits: jax.Array,
    targets: jax.Array,
    labelled: jax.Array,
    *,
    structures: Structures,
    overlaps: Sequence[OverlapLoss] = (),
    entropy_weight: float = 0,
) -> jax.Array:
    """Returns softmax cross-entropy plus overlap losses that are pooled over the whole batch.

        loss = entropy_weight cross-entropy + mean over structures of sum(overlap(tp, fn, fp))

    With `overlaps`, it must run under a `pmap` or `vmap` whose axis is named `AXIS`.

    Args:
        logits: (N, C, H, W), with the background last.
        targets: (N, K, H, W), from 0 to 1, a channel for each of `structures.supervised`.
        labelled: bool (N, K). A target that is not labelled adds nothing.
        structures: what the channels stand for.
        overlaps: any of `dice`, `iou` and `focal_tversky`.
        entropy_weight: multiplies the cross-entropy.

    Returns:
        (N,). The overlap term is the same for every example.
    """
    count = len(structures.names)
    loss = jnp.zeros(len(logits))
    if entropy_weight:
        weights = np.full(count + 1, entropy_weight, np.float32)
        loss += losses.balanced_softmax(
            logits, targets, labelled, structures=structures, weights=weights
        )
    if not overlaps:
        return loss
    probabilities = losses.append_unions(jax.nn.softmax(logits, 1)[:, :count], structures)
    if count > 1:
        targets = _keep_frontmost(targets, labelled, structures)
    tp, fn, fp, film_counts = _pooled_counts(probabilities, targets, labelled)
    if entropy_weight:
        # Smoothing tp rewards predicting nothing, from which only cross-entropy leads back.
        tp += _SMOOTHING
    else:
        fn += 1e-6
    by_structure = sum(overlap(tp, fn, fp) for overlap in overlaps)
    total = jnp.where(film_counts > 0, by_structure, 0).sum()
    return loss + total / jnp.maximum((film_counts > 0).sum(), 1)


def _keep_frontmost(targets: jax.Array, labelled: jax.Array, structures: Structures) -> jax.Array:
    """Clears each target where a structure in front covers it, since a softmax must choose."""
    count = len(structures.names)
    allowed = losses.allowed_classes(targets, labelled, structures)[:, :count]
    covered = (targets[:, :count] > 0.5) & ~allowed
    return jnp.concatenate([targets[:, :count] * ~covered, targets[:, count:]], 1)


def _pooled_counts(
    probabilities: jax.Array, targets: jax.Array, labelled: jax.Array
) -> tuple[jax.Array, jax.Array, jax.Array, jax.Array]:
    """Returns tp, fn and fp over all devices' labelled films, and those films' count, each (K,)."""
    per_pixel = (
        probabilities * targets,
        (1 - probabilities) * targets,
        probabilities * (1 - targets),
    )
    per_film = [values.mean((2, 3)) for values in per_pixel]
    # Stacked, all four sums take one collective.
    local_sums = (jnp.stack([*per_film, labelled]) * labelled).sum(1)
    *sums, film_counts = collectives.psum(local_sums, AXIS)
    tp, fn, fp = (total / jnp.maximum(film_counts, 1) for total in sums)
    return tp, fn, fp, film_counts
