"""Defines the tasks, which tell the trainer what to minimise and how to validate a model."""

import dataclasses
import functools
from collections.abc import Callable, Iterable
from typing import Any, Protocol

import jax
import jax.numpy as jnp

from jcxr.data.batch import Batch
from jcxr.evaluation import ctr, overlap
from jcxr.models.network import Network
from jcxr.models.outputs import IMAGE
from jcxr.ops.layout import channels_first
from jcxr.training import losses
from jcxr.training.lesion_losses import dice, focal_tversky, iou, pooled

Criterion = Callable[..., jax.Array]

# For each value of `config.loss`: the activation of the network that it trains, and the loss.
LOSSES: dict[str, tuple[str, Criterion]] = {
    "dice": ("sigmoid", losses.dice),
    "sigmoid_dice": ("sigmoid", losses.sigmoid_dice),
    "sigmoid_dice_width": ("sigmoid", losses.sigmoid_dice_width),
    "balanced_softmax": ("softmax", losses.balanced_softmax),
    "cross_entropy": ("softmax", functools.partial(pooled, entropy_weight=1)),
    "dice_cross_entropy": ("softmax", functools.partial(pooled, overlaps=[dice], entropy_weight=5)),
    "focal_tversky": ("softmax", functools.partial(pooled, overlaps=[focal_tversky])),
    "dice_focal_tversky": ("softmax", functools.partial(pooled, overlaps=[dice, focal_tversky])),
    "iou_focal_tversky": ("softmax", functools.partial(pooled, overlaps=[iou, focal_tversky])),
    "absolute_error": (IMAGE, losses.absolute_error),
}


class Task(Protocol):
    """Scores a network's raw `outputs`, such as logits (N, H, W, C), on a batch of N examples."""

    def loss(self, outputs: Any, batch: Batch) -> jax.Array:
        """Returns the loss of each example, (N,)."""

    def metrics(self, outputs: Any, batch: Batch) -> dict[str, jax.Array]:
        """Returns validation values (N,) by name, with NaN where one does not apply."""

    def summary(self, means: dict[str, float]) -> dict[str, float]:
        """Turns the means of `metrics` into the values to log, of which "score" ranks models.

        A higher score is better. `means` lacks any metric that applied to no example.
        """


@dataclasses.dataclass(frozen=True)
class SegmentationTask:
    """Trains a network to output masks, and validates it by its mean Dice over structures.

    An organ's Dice is a mean over films. A lesion's is pooled over them, since one stray pixel
    would give a film without lesions a Dice of 0.
    """

    network: Network
    criterion: Criterion

    def loss(self, outputs: jax.Array, batch: Batch) -> jax.Array:
        """Returns the loss of each example against its labelled masks, (N,)."""
        logits = channels_first(outputs)
        targets = batch.masks / jnp.float32(255)
        return self.criterion(logits, targets, batch.labelled)

    def metrics(self, outputs: jax.Array, batch: Batch) -> dict[str, jax.Array]:
        """Returns each example's Dice for organs, pixel counts for lesions, and CTR error."""
        structures = self.network.structures
        truth = batch.masks > 127
        predicted = self.network.margins(self.network.probabilities(outputs)) > 0
        predicted = losses.append_unions(predicted, structures)
        tp, fn, fp = jax.vmap(jax.vmap(overlap.count_pixels))(predicted, truth)
        organ_values = {"dice": overlap.dice(tp, fn, fp)}
        lesion_values = {"tp": tp, "predicted_area": tp + fp, "true_area": tp + fn}

        metrics = {}
        if ctr.can_measure(set(structures.supervised)):
            metrics["ctr_error"] = self._ctr_errors(predicted, truth, batch.labelled)
        for channel, name in enumerate(structures.supervised):
            labelled = batch.labelled[:, channel]
            values = lesion_values if structures.is_lesion(name) else organ_values
            for kind, value in values.items():
                metrics[f"{kind}/{name}"] = jnp.where(labelled, value[:, channel], jnp.nan)
        return metrics

    def summary(self, means: dict[str, float]) -> dict[str, float]:
        """Returns each structure's Dice, any "ctr_error", and the mean Dice as the "score"."""
        summary = {key: value for key, value in means.items() if key.startswith("dice/")}
        for name in self.network.structures.supervised:
            if true_area := means.get(f"true_area/{name}"):
                tp = means[f"tp/{name}"]
                fn = true_area - tp
                fp = means[f"predicted_area/{name}"] - tp
                summary[f"dice/{name}"] = float(overlap.dice(tp, fn, fp))
        # With nothing to find, all models tie. Otherwise one that has yet to learn would win.
        score = sum(summary.values()) / len(summary) if summary else 1.0
        if "ctr_error" in means:
            summary["ctr_error"] = means["ctr_error"]
        return summary | {"score": score}

    def _ctr_errors(self, predicted: jax.Array, truth: jax.Array, labelled: jax.Array) -> jax.Array:
        """Returns each example's absolute CTR error, or NaN where either CTR is missing.

        This is only for the log. Unlike the reported error, it is measured on the network's grid,
        keeps small connected components, and leaves out missed ratios.
        """
        structures = self.network.structures
        heart = structures.supervised.index("heart")
        lungs = structures.supervised.index("lungs")
        sides = list(structures.unions.get("lungs", [lungs]))

        def ratios(masks: jax.Array) -> jax.Array:
            heart_columns = masks[:, heart].any(1)
            lung_columns = masks[:, [lungs, *sides]].any((1, 2))
            return jax.vmap(ctr.ratio)(heart_columns, lung_columns)

        errors = jnp.abs(ratios(predicted) - ratios(truth))
        has_lungs = labelled[:, lungs] | labelled[:, sides].all(1)
        return jnp.where(labelled[:, heart] & has_lungs, errors, jnp.nan)


@dataclasses.dataclass(frozen=True)
class RestorationTask:
    """Trains a network to output the batch's `target` image, and validates it by PSNR."""

    criterion: Criterion

    def loss(self, outputs: jax.Array, batch: Batch) -> jax.Array:
        """Returns the loss of each example against its target, (N,)."""
        return self.criterion(channels_first(outputs), batch.target / jnp.float32(255))

    def metrics(self, outputs: jax.Array, batch: Batch) -> dict[str, jax.Array]:
        """Returns each example's "psnr" in decibels."""
        squared_error = jnp.square(channels_first(outputs) - batch.target / 255).mean((1, 2, 3))
        return {"psnr": -10 * jnp.log10(squared_error + 1e-10)}

    def summary(self, means: dict[str, float]) -> dict[str, float]:
        """Returns the mean "psnr", which is also the "score"."""
        return {"psnr": means["psnr"], "score": means["psnr"]}


def needs_class_weights(loss: str) -> bool:
    """Tells whether one of `LOSSES` needs class weights from the training set."""
    return loss == "balanced_softmax"


def make_task(
    network: Network, loss: str, training_set: Iterable[Batch], *, edge_weight: float = 0
) -> Task:
    """Builds the task that trains `network` with a loss.

    Args:
        network: its activation decides between segmentation and restoration.
        loss: a key of `LOSSES`.
        training_set: one pass over the training data, read only if the loss weighs classes.
        edge_weight: the extra weight of boundary pixels, for the `sigmoid_dice` losses.
    """
    _, criterion = LOSSES[loss]
    if network.activation == IMAGE:
        return RestorationTask(criterion)
    options: dict[str, Any] = {"structures": network.structures}
    if needs_class_weights(loss):
        labels = ((batch.masks / 255, batch.labelled) for batch in training_set)
        options["weights"] = losses.median_frequency_weights(labels, network.structures)
    elif loss.startswith("sigmoid"):
        options["edge_weight"] = edge_weight
    return SegmentationTask(network, functools.partial(criterion, **options))
