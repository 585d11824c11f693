"""Defines the losses for partly labelled masks, and for images.

A segmentation loss returns one value for each example, (N,), and takes these arguments:

    logits      (N, C, H, W), a channel for each of `structures.names`. A softmax has one more,
                the last, for the background.
    targets     (N, K, H, W), from 0 to 1, a channel for each of `structures.supervised`: the
                outputs, then unions such as "lungs".
    labelled    bool (N, K). A target that is not labelled adds nothing to the loss.
    structures  what the channels stand for.

In the formulas, z is a logit, p its probability and t its target.
"""

from collections.abc import Iterable

import jax
import jax.numpy as jnp
import numpy as np

from jcxr.evaluation.overlap import soft_dice
from jcxr.imaging.structures import Structures

_PIXEL_AXES = (2, 3)


def sigmoid_dice(
    logits: jax.Array,
    targets: jax.Array,
    labelled: jax.Array,
    *,
    structures: Structures,
    edge_weight: float = 0,
) -> jax.Array:
    """Returns binary cross-entropy plus the soft Dice loss, averaged over labelled structures.

        loss = mean(w cross_entropy(z, t)) + 1 - soft_dice(sigmoid(z), t)
        w = 1 + 4 edge_weight t (1 - t)

    Only pixels on a boundary have a target between 0 and 1, so `edge_weight` stresses those. The
    module's docstring gives the other arguments and the shapes.
    """
    logits = append_unions(logits, structures)
    entropy = cross_entropy(logits, targets)
    pixel_weights = 1 + 4 * edge_weight * targets * (1 - targets)
    entropy = (entropy * pixel_weights).mean(_PIXEL_AXES)
    losses = entropy + 1 - soft_dice(jax.nn.sigmoid(logits), targets, _PIXEL_AXES)
    return _mean_of_labelled(losses, labelled)


def dice(
    logits: jax.Array, targets: jax.Array, labelled: jax.Array, *, structures: Structures
) -> jax.Array:
    """Returns the soft Dice loss (after Milletari et al., 2016), averaged over labelled structures.

        loss = 1 - (2 sum(p t) + 1) / (sum(p) + sum(t) + 1),  p = sigmoid(z)

    The module's docstring gives the arguments and the shapes.
    """
    probabilities = jax.nn.sigmoid(append_unions(logits, structures))
    return _mean_of_labelled(1 - soft_dice(probabilities, targets, _PIXEL_AXES), labelled)


def sigmoid_dice_width(
    logits: jax.Array,
    targets: jax.Array,
    labelled: jax.Array,
    *,
    structures: Structures,
    edge_weight: float = 0,
) -> jax.Array:
    """Returns `sigmoid_dice` plus the cross-entropy of whether each column holds the structure.

        loss = sigmoid_dice + mean over columns of cross_entropy(max over rows of z, and of t)

    A thin spur hardly changes Dice, but it changes a width, and so the CTR.
    """
    column_logits = append_unions(logits.max(2), structures)
    width_losses = cross_entropy(column_logits, targets.max(2)).mean(2)
    loss = sigmoid_dice(logits, targets, labelled, structures=structures, edge_weight=edge_weight)
    return loss + _mean_of_labelled(width_losses, labelled)


@jax.custom_vjp
def cross_entropy(logits: jax.Array, targets: jax.Array) -> jax.Array:
    """Returns the elementwise binary cross-entropy, log(1 + exp(z)) - z t.

    It equals `optax.sigmoid_binary_cross_entropy`, which takes `log1p` twice, and which XLA
    therefore does not vectorise on a CPU. No gradient flows to `targets`.
    """
    magnitude = jnp.abs(logits)
    return (logits + magnitude) / 2 + jnp.log(1 + jnp.exp(-magnitude)) - logits * targets


def _cross_entropy_forward(
    logits: jax.Array, targets: jax.Array
) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
    return cross_entropy(logits, targets), (logits, targets)


def _cross_entropy_backward(
    residuals: tuple[jax.Array, jax.Array], cotangent: jax.Array
) -> tuple[jax.Array, None]:
    """Applies the gradient sigmoid(z) - t. Autodiff's has too many operations to vectorise."""
    logits, targets = residuals
    return cotangent * (jax.nn.sigmoid(logits) - targets), None


cross_entropy.defvjp(_cross_entropy_forward, _cross_entropy_backward)


def _mean_of_labelled(values: jax.Array, labelled: jax.Array) -> jax.Array:
    """Averages `values` (N, K) over each example's labelled structures, or gives 0 for none."""
    return jnp.where(labelled, values, 0).sum(1) / jnp.maximum(labelled.sum(1), 1)


def balanced_softmax(
    logits: jax.Array,
    targets: jax.Array,
    labelled: jax.Array,
    *,
    structures: Structures,
    weights: np.ndarray,
) -> jax.Array:
    """Returns class-weighted softmax cross-entropy, for labels that may allow several classes.

        loss = mean over pixels of -w log(sum of p over the pixel's `allowed_classes`)

    A pixel's w is its class's entry in `weights` (C,), as from `median_frequency_weights`. The
    module's docstring gives the other arguments and the shapes.
    """
    allowed = allowed_classes(targets, labelled, structures)
    log_likelihood = jax.nn.logsumexp(logits, 1, where=allowed) - jax.nn.logsumexp(logits, 1)
    fractions = _class_fractions(allowed)
    pixel_weights = sum(part * weight for part, weight in zip(fractions, weights, strict=True))
    return -(pixel_weights * log_likelihood).mean((1, 2))


def absolute_error(outputs: jax.Array, targets: jax.Array) -> jax.Array:
    """Returns the L1 loss of each image, mean(|output - target|).

    Args:
        outputs: images (N, C, H, W) in grey levels, not logits.
        targets: the images wanted, of the same shape.

    Returns:
        (N,).
    """
    return jnp.abs(outputs - targets).mean((1, 2, 3))


def append_unions(outputs: jax.Array, structures: Structures) -> jax.Array:
    """Appends a channel for each union, such as "lungs", as the maximum of its two sides.

    Args:
        outputs: logits, probabilities or masks (N, C, ...), a channel for each structure.
        structures: names the channels and their unions.

    Returns:
        (N, K, ...), in the order of `structures.supervised`.
    """
    # The gradients of slices are padded copies, which keep a CPU from vectorising the whole loss.
    channels = jnp.split(outputs, outputs.shape[1], axis=1)
    unions = [
        jnp.maximum(channels[left], channels[right]) for left, right in structures.unions.values()
    ]
    return jnp.concatenate([*channels, *unions], axis=1)


def allowed_classes(targets: jax.Array, labelled: jax.Array, structures: Structures) -> jax.Array:
    """Converts overlapping, partly labelled masks to the softmax classes that each pixel may have.

    A pixel inside any mask takes the frontmost structure there, or either side if only their union
    is labelled. Any other pixel may be background, or any structure that is not labelled.

    Returns:
        Bool (N, len(structures.names) + 1, H, W), with the background last.
    """
    count = len(structures.names)
    is_labelled = labelled[:, :count, None, None]
    foreground = (targets[:, :count] > 0.5) & is_labelled
    # For each structure: its pixels, whether nothing labels it, and how far to the front it lies.
    masks = list(foreground.swapaxes(0, 1))
    unlabelled = list(~is_labelled.swapaxes(0, 1))
    layers = list(range(count))
    for channel, sides in enumerate(structures.unions.values(), count):
        left, right = sides
        has_union = labelled[:, channel, None, None]
        only_in_union = (targets[:, channel] > 0.5) & has_union & ~(masks[left] | masks[right])
        for side in sides:
            masks[side] |= only_in_union & unlabelled[side]
            unlabelled[side] &= ~has_union
            layers[side] = max(sides)
    pixel_layers = [jnp.where(mask, layer, -1) for mask, layer in zip(masks, layers, strict=True)]
    front = jnp.stack(pixel_layers).max(0)  # It is -1 outside every mask.
    classes = [
        jnp.where(front < 0, unlabelled[i], masks[i] & (front == layers[i])) for i in range(count)
    ]
    return jnp.stack([*classes, front < 0], axis=1)


def _class_fractions(allowed: jax.Array) -> list[jax.Array]:
    """Returns how much each pixel counts towards each class, as one (N, H, W) array for each.

    A pixel that may be background counts as that. Any other is split evenly between its classes.
    """
    *structures, background = allowed.swapaxes(0, 1)
    classes = [(mask & ~background).astype(jnp.float32) for mask in structures]
    classes.append(background)
    return [mask / sum(classes) for mask in classes]


def median_frequency_weights(
    batches: Iterable[tuple[np.ndarray, np.ndarray]], structures: Structures
) -> np.ndarray:
    """Computes class weights by median frequency balancing (Eigen and Fergus, 2015).

        weight = median(f) / f

    A class's frequency f is its pixels over all the pixels of the films that show it. A class that
    no film shows gets 1.

    Args:
        batches: pairs of `targets` and `labelled`, as a loss takes them.
        structures: what their channels stand for.

    Returns:
        Float32 (len(structures.names) + 1,), with the background last.
    """

    @jax.jit
    def class_areas(targets: jax.Array, labelled: jax.Array) -> jax.Array:
        fractions = _class_fractions(allowed_classes(targets, labelled, structures))
        return jnp.stack(fractions, 1).mean(_PIXEL_AXES) * labelled.any(1, keepdims=True)

    areas = np.concatenate([np.asarray(class_areas(*batch)) for batch in batches], dtype=float)
    films_showing = (areas > 0).sum(0)
    frequency = areas.sum(0) / np.maximum(films_showing, 1)
    median = np.median(frequency[films_showing > 0])
    return (median / np.where(films_showing > 0, frequency, median)).astype(np.float32)
