"""A task tells the trainer what to minimise, and how to judge a model on validation films."""

import dataclasses
import functools
from collections.abc import Callable, Iterable
from typing import Any, Protocol

import jax
import jax.numpy as jnp

from jcxr.data.batch import Batch
from jcxr.evaluation import ctr
from jcxr.evaluation.overlap import overlap
from jcxr.models.network import IMAGE, Network, channels_first
from jcxr.training import losses
from jcxr.training.lesion_losses import dice, focal_tversky, iou, pooled

Criterion = Callable[..., jax.Array]

# Each loss, after the activation that reads the outputs that it trains.
LOSSES: dict[str, tuple[str, Criterion]] = {
    "dice": ("sigmoid", losses.dice),
    "sigmoid_dice": ("sigmoid", losses.sigmoid_dice),
    "sigmoid_dice_width": ("sigmoid", losses.sigmoid_dice_width),
    "balanced_softmax": ("softmax", losses.balanced_softmax),
    "cross_entropy": ("softmax", functools.partial(pooled, entropy=1)),
    "dice_cross_entropy": ("softmax", functools.partial(pooled, overlaps=[dice], entropy=5)),
    "focal_tversky": ("softmax", functools.partial(pooled, overlaps=[focal_tversky])),
    "dice_focal_tversky": ("softmax", functools.partial(pooled, overlaps=[dice, focal_tversky])),
    "iou_focal_tversky": ("softmax", functools.partial(pooled, overlaps=[iou, focal_tversky])),
    "absolute_error": (IMAGE, losses.absolute_error),
}


class Task(Protocol):
    def loss(self, outputs: jax.Array, batch: Batch) -> jax.Array:
        """One value for each example."""

    def metrics(self, outputs: jax.Array, batch: Batch) -> dict[str, jax.Array]:
        """Values for each example, NaN where they do not apply."""

    def summary(self, means: dict[str, float]) -> dict[str, float]:
        """What to log, with a "score" that is higher for a better model, from mean `metrics`."""


@dataclasses.dataclass(frozen=True)
class _Supervised:
    network: Network
    criterion: Criterion

    def loss(self, outputs: jax.Array, batch: Batch) -> jax.Array:
        return self.criterion(
            channels_first(outputs), batch.masks / jnp.float32(255), batch.labelled
        )


class Segmentation(_Supervised):
    """A lesion's Dice is pooled over the films, since one stray pixel would give a film a 0."""

    def metrics(self, outputs: jax.Array, batch: Batch) -> dict[str, jax.Array]:
        structures, truth = self.network.structures, batch.masks > 127
        masks = self.network.margins(self.network.probabilities(outputs)) > 0
        masks = losses.append_unions(masks, structures)
        each = {
            "dice": jax.vmap(jax.vmap(overlap))(masks, truth)["dice"],
            "hit": 2 * (masks & truth).sum((2, 3)),
            "marked": masks.sum((2, 3)),
            "true": truth.sum((2, 3)),
        }
        return self._ctr_errors(masks, truth, batch.labelled) | {
            f"{kind}/{name}": jnp.where(batch.labelled[:, i], each[kind][:, i], jnp.nan)
            for i, name in enumerate(structures.supervised)
            for kind in (("hit", "marked", "true") if structures.is_lesion(name) else ("dice",))
        }

    def summary(self, means: dict[str, float]) -> dict[str, float]:
        scores = {key: value for key, value in means.items() if key.startswith("dice/")}
        for name in self.network.structures.supervised:
            if true := means.get(f"true/{name}"):
                scores[f"dice/{name}"] = means[f"hit/{name}"] / (true + means[f"marked/{name}"])
        # With nothing to find, all models tie. Or one that has learned nothing yet would win.
        score = sum(scores.values()) / len(scores) if scores else 1.0
        return scores | {k: means[k] for k in means.keys() & {"ctr_error"}} | {"score": score}

    def _ctr_errors(self, masks: jax.Array, truth: jax.Array, labelled: Any) -> dict[str, Any]:
        """For the log alone: on the network's grid, with any specks, and without missed ratios."""
        structures = self.network.structures
        if not ctr.can_measure({*structures.supervised}):
            return {}
        heart, lungs = map(structures.supervised.index, ("heart", "lungs"))
        sides = list(structures.unions.get("lungs", [lungs]))
        ours, theirs = (
            jax.vmap(ctr.ratio)(x[:, heart].any(1), x[:, [lungs, *sides]].any((1, 2)))
            for x in (masks, truth)
        )
        known = labelled[:, heart] & (labelled[:, lungs] | labelled[:, sides].all(1))
        return {"ctr_error": jnp.where(known, jnp.abs(ours - theirs), jnp.nan)}


class Restoration(_Supervised):
    """The one mask of a batch is the picture that the network is to give."""

    def metrics(self, outputs: jax.Array, batch: Batch) -> dict[str, jax.Array]:
        error = jnp.square(channels_first(outputs) - batch.masks / 255).mean((1, 2, 3))
        return {"psnr": jnp.where(batch.labelled[:, 0], -10 * jnp.log10(error + 1e-10), jnp.nan)}

    def summary(self, means: dict[str, float]) -> dict[str, float]:
        return {"psnr": means["psnr"], "score": means["psnr"]}


def weighs_classes(loss: str) -> bool:
    return loss == "balanced_softmax"


def make_task(
    network: Network, loss: str, training_set: Iterable[Batch], *, edge_weight: float = 0
) -> Task:
    """The task for one of `LOSSES`. `training_set` is read only if the loss weighs classes."""
    if network.activation == IMAGE:
        return Restoration(network, LOSSES[loss][1])
    options: dict[str, Any] = {"structures": network.structures}
    if weighs_classes(loss):
        labels = ((batch.masks / 255, batch.labelled) for batch in training_set)
        options["weights"] = losses.median_frequency_weights(labels, network.structures)
    elif loss.startswith("sigmoid"):
        options["edge_weight"] = edge_weight
    return Segmentation(network, functools.partial(LOSSES[loss][1], **options))
