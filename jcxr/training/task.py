"""A task tells the trainer what to minimise, and how to judge a model on validation films."""

import dataclasses
import functools
from collections.abc import Callable, Iterable
from typing import Any, Protocol

import jax
import jax.numpy as jnp

from jcxr.data.batch import Batch
from jcxr.evaluation.overlap import overlap
from jcxr.models.network import Network, channels_first
from jcxr.training import losses

# Each loss, after the activation that reads the logits that it trains.
LOSSES: dict[str, tuple[str, Callable[..., jax.Array]]] = {
    "dice": ("sigmoid", losses.dice),
    "sigmoid_dice": ("sigmoid", losses.sigmoid_dice),
    "sigmoid_dice_width": ("sigmoid", losses.sigmoid_dice_width),
    "balanced_softmax": ("softmax", losses.balanced_softmax),
}


class Task(Protocol):
    def loss(self, outputs: jax.Array, batch: Batch) -> jax.Array:
        """One value for each example."""

    def metrics(self, outputs: jax.Array, batch: Batch) -> dict[str, jax.Array]:
        """Values for each example, NaN where they do not apply."""

    def score(self, means: dict[str, float]) -> float:
        """One number, higher for a better model, from the mean `metrics` and mean "loss"."""


@dataclasses.dataclass(frozen=True)
class Segmentation:
    network: Network
    criterion: Callable[[jax.Array, jax.Array, jax.Array], jax.Array]

    def loss(self, outputs: jax.Array, batch: Batch) -> jax.Array:
        return self.criterion(
            channels_first(outputs), batch.masks / jnp.float32(255), batch.labelled
        )

    def metrics(self, outputs: jax.Array, batch: Batch) -> dict[str, jax.Array]:
        structures = self.network.structures
        masks = self.network.margins(self.network.probabilities(outputs)) > 0
        masks = losses.append_unions(masks, structures)
        dice = jax.vmap(jax.vmap(overlap))(masks, batch.masks > 127)["dice"]
        dice = jnp.where(batch.labelled, dice, jnp.nan)
        return {f"dice/{name}": dice[:, i] for i, name in enumerate(structures.supervised)}

    def score(self, means: dict[str, float]) -> float:
        dice = [value for name, value in means.items() if name.startswith("dice/")]
        return sum(dice) / len(dice) if dice else 1.0  # Nothing to find, and nothing marked.


def weighs_classes(loss: str) -> bool:
    return loss == "balanced_softmax"


def segmentation(
    network: Network, loss: str, training_set: Iterable[Batch], *, edge_weight: float = 0
) -> Segmentation:
    """The task for one of `LOSSES`. `training_set` is read only if the loss weighs classes."""
    options: dict[str, Any] = {"structures": network.structures}
    if weighs_classes(loss):
        labels = ((batch.masks / 255, batch.labelled) for batch in training_set)
        options["weights"] = losses.median_frequency_weights(labels, network.structures)
    elif loss != "dice":
        options["edge_weight"] = edge_weight
    return Segmentation(network, functools.partial(LOSSES[loss][1], **options))
