"""Losses for partly labelled masks. Each keeps the batch axis.

All take `logits` (N, outputs, H, W), then `targets` (N, K, H, W) from 0 to 1 and `labelled` (N, K),
where K counts `Structures.supervised`. What is not labelled adds nothing.
"""

from collections.abc import Iterable

import jax
import jax.numpy as jnp
import numpy as np

from jcxr.imaging.structures import Structures


def sigmoid_dice(
    logits: jax.Array,
    targets: jax.Array,
    labelled: jax.Array,
    *,
    structures: Structures,
    edge_weight: float = 0,
) -> jax.Array:
    """Binary cross-entropy plus 1 - (2 sum(p t) + 1) / (sum(p) + sum(t) + 1), over structures.

    A pixel's cross-entropy counts 1 + 4 t (1 - t) `edge_weight` times: more on an outline.
    """
    logits = append_unions(logits, structures)
    entropy = cross_entropy(logits, targets)
    entropy = (entropy * (1 + 4 * edge_weight * targets * (1 - targets))).mean((2, 3))
    return _mean_of_labelled(entropy + 1 - _soft_dice(logits, targets), labelled)


def dice(
    logits: jax.Array, targets: jax.Array, labelled: jax.Array, *, structures: Structures
) -> jax.Array:
    """`sigmoid_dice` without its cross-entropy."""
    return _mean_of_labelled(1 - _soft_dice(append_unions(logits, structures), targets), labelled)


def _soft_dice(logits: jax.Array, targets: jax.Array) -> jax.Array:
    p = jax.nn.sigmoid(logits)
    return (2 * (p * targets).sum((2, 3)) + 1) / ((p + targets).sum((2, 3)) + 1)


def sigmoid_dice_width(
    logits: jax.Array,
    targets: jax.Array,
    labelled: jax.Array,
    *,
    structures: Structures,
    edge_weight: float = 0,
) -> jax.Array:
    """`sigmoid_dice`, plus the cross-entropy of whether each column holds the structure.

    A thin spur hardly changes Dice, but it changes a width, and so the CTR.
    """
    columns = append_unions(logits.max(2), structures)
    widths = cross_entropy(columns, targets.max(2)).mean(2)
    areas = sigmoid_dice(logits, targets, labelled, structures=structures, edge_weight=edge_weight)
    return areas + _mean_of_labelled(widths, labelled)


@jax.custom_vjp
def cross_entropy(logits: jax.Array, targets: jax.Array) -> jax.Array:
    """log(1 + e^z) - z t. Optax's takes `log1p` twice, which XLA does not vectorise on a CPU."""
    size = jnp.abs(logits)
    return (logits + size) / 2 + jnp.log(1 + jnp.exp(-size)) - logits * targets


# Autodiff's own has so many operations that a CPU does not vectorise it.
cross_entropy.defvjp(
    lambda z, t: (cross_entropy(z, t), (z, t)),
    lambda saved, g: (g * (jax.nn.sigmoid(saved[0]) - saved[1]), None),
)


def _mean_of_labelled(values: jax.Array, labelled: jax.Array) -> jax.Array:
    return jnp.where(labelled, values, 0).sum(1) / jnp.maximum(labelled.sum(1), 1)


def balanced_softmax(
    logits: jax.Array,
    targets: jax.Array,
    labelled: jax.Array,
    *,
    structures: Structures,
    weights: np.ndarray,
) -> jax.Array:
    """Cross-entropy, -w log(sum of p over the classes that the labels allow), w from `weights`."""
    allowed = allowed_classes(targets, labelled, structures)
    likelihood = jax.nn.logsumexp(logits, 1, where=allowed) - jax.nn.logsumexp(logits, 1)
    weight = sum(share * w for share, w in zip(_shares(allowed), weights, strict=True))
    return -(weight * likelihood).mean((1, 2))


def absolute_error(outputs: jax.Array, targets: jax.Array, labelled: jax.Array) -> jax.Array:
    """For outputs that are pictures, and no logits."""
    return _mean_of_labelled(jnp.abs(outputs - targets).mean((2, 3)), labelled)


def append_unions(outputs: jax.Array, structures: Structures) -> jax.Array:
    """Adds a channel for each union: the larger of its sides, whether logits or masks."""
    # The gradients of slices are padded copies, which keep a CPU from vectorising the whole loss.
    planes = jnp.split(outputs, outputs.shape[1], axis=1)
    unions = [jnp.maximum(planes[a], planes[b]) for a, b in structures.unions.values()]
    return jnp.concatenate([*planes, *unions], axis=1)


def allowed_classes(targets: jax.Array, labelled: jax.Array, structures: Structures) -> jax.Array:
    """Flattens the stack to the classes that each pixel may have, (N, outputs + 1, H, W).

    A marked pixel takes the frontmost structure that marks it, or either side of a union. Any
    other may be background, which is the last class, or a structure that is unlabelled.
    """
    count = len(structures.names)
    known = labelled[:, :count, None, None]
    marked = (targets[:, :count] > 0.5) & known
    claims, open_ = list(marked.swapaxes(0, 1)), list(~known.swapaxes(0, 1))
    depth = list(range(count))
    for channel, sides in enumerate(structures.unions.values(), count):
        has_union = labelled[:, channel, None, None]
        rest = (targets[:, channel] > 0.5) & has_union & ~(claims[sides[0]] | claims[sides[1]])
        for side in sides:
            claims[side] |= rest & open_[side]
            open_[side] &= ~has_union
            depth[side] = max(sides)
    front = jnp.stack([jnp.where(c, d, -1) for c, d in zip(claims, depth, strict=True)]).max(0)
    classes = [
        jnp.where(front < 0, open_[i], claims[i] & (front == depth[i])) for i in range(count)
    ]
    return jnp.stack([*classes, front < 0], axis=1)


def _shares(allowed: jax.Array) -> list[jax.Array]:
    """Counts a pixel as background if it may be, and else splits it between its classes."""
    *structures, background = allowed.swapaxes(0, 1)
    classes = [(x & ~background).astype(jnp.float32) for x in structures] + [background]
    return [x / sum(classes) for x in classes]


def median_frequency_weights(
    batches: Iterable[tuple[np.ndarray, np.ndarray]], structures: Structures
) -> np.ndarray:
    """Eigen and Fergus's weights, median(f) / f, from batches of targets and `labelled`.

    A class's f is its pixels over all the pixels of the films that show it.
    """

    @jax.jit
    def areas(targets: jax.Array, labelled: jax.Array) -> jax.Array:
        shares = jnp.stack(_shares(allowed_classes(targets, labelled, structures)), 1).mean((2, 3))
        return shares * labelled.any(1, keepdims=True)

    table = np.concatenate([np.asarray(areas(*batch)) for batch in batches], dtype=float)
    shown = (table > 0).sum(0)
    frequency = table.sum(0) / np.maximum(shown, 1)
    median = np.median(frequency[shown > 0])
    return (median / np.where(shown > 0, frequency, median)).astype(np.float32)
