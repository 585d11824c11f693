"""Adds the losses and metrics of film-level heads to a task."""

import dataclasses

import jax
import jax.numpy as jnp

from jcxr.data.batch import Batch
from jcxr.data.film_labels import Head
from jcxr.models.network import class_probabilities
from jcxr.models.outputs import Outputs
from jcxr.training import losses
from jcxr.training.task import Task


@dataclasses.dataclass(frozen=True)
class LabelTask:
    """Trains a network's film-level heads together with its masks. It is a `Task`.

    Attributes:
        masks: the task of the network's maps, whose score alone ranks models.
        weight: multiplies each head's loss.
    """

    masks: Task
    heads: tuple[Head, ...]
    weight: float

    def loss(self, outputs: Outputs, batch: Batch) -> jax.Array:
        """Returns each example's loss (N,). A value that is missing adds nothing."""
        loss = self.masks.loss(outputs.maps, batch)
        for head in self.heads:
            targets, is_known = _targets(head, batch)
            entropy = _cross_entropy(head, outputs.labels[head.column], targets)
            loss += self.weight * jnp.where(is_known, entropy, 0)
        return loss

    def metrics(self, outputs: Outputs, batch: Batch) -> dict[str, jax.Array]:
        """Returns the masks' metrics, and each example's accuracy for each head."""
        metrics = self.masks.metrics(outputs.maps, batch)
        for head in self.heads:
            targets, is_known = _targets(head, batch)
            probabilities = class_probabilities(head, outputs.labels[head.column])
            accuracy = head.accuracy(probabilities, targets)
            metrics[f"accuracy/{head.column}"] = jnp.where(is_known, accuracy, jnp.nan)
        return metrics

    def summary(self, means: dict[str, float]) -> dict[str, float]:
        """Returns the masks' summary, with each head's accuracy."""
        accuracies = {key: value for key, value in means.items() if key.startswith("accuracy/")}
        return self.masks.summary(means) | accuracies


def _targets(head: Head, batch: Batch) -> tuple[jax.Array, jax.Array]:
    """Returns a head's targets (N, classes) without NaN, and whether each example has one."""
    targets = batch.labels[head.column]
    return jnp.nan_to_num(targets), ~jnp.isnan(targets[:, 0])


def _cross_entropy(head: Head, logits: jax.Array, targets: jax.Array) -> jax.Array:
    if head.multilabel:
        return losses.cross_entropy(logits, targets).sum(1)
    return -(targets * jax.nn.log_softmax(logits)).sum(1)
