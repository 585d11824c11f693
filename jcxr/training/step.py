"""The training and validation steps, as pure functions of one device's share of a batch."""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jax import lax

from jcxr.data.batch import Batch
from jcxr.models.layers import Layers
from jcxr.models.network import IMAGE, Network, Variables
from jcxr.ops import collectives
from jcxr.training.data_parallel import AXIS, film_weights
from jcxr.training.task import Task


class State(NamedTuple):
    params: Any
    batch_stats: Any
    optimiser: Any

    @property
    def variables(self) -> Variables:
        return {"params": self.params, "batch_stats": self.batch_stats}


def train_step(
    state: State,
    batch: Batch,
    rate: jax.Array,
    chance: jax.Array,
    *,
    films: int,
    network: Network,
    dtype: Any,
    task: Task,
    optimiser: optax.GradientTransformation,
) -> tuple[State, dict[str, jax.Array]]:
    """One update from this device's `batch` (parts, N, ...), whose parts go through in turn.

    Each part has `films` over all the devices. Any more are copies, which count for nothing.
    `chance` holds the run's seed and the step's number, which decide any dropout.
    """
    parts, here = batch.image.shape[:2]
    weights = film_weights(films, here)
    if weights is not None:  # A loss that pools the batch must not see the copies.
        batch = batch._replace(labelled=batch.labelled & (weights > 0)[:, None])
    module = network.module(Layers(train=True, dtype=dtype, axis_name=AXIS, weights=weights))

    key = jax.random.fold_in(
        jax.random.wrap_key_data(chance, impl="threefry2x32"), lax.axis_index(AXIS)
    )

    def objective(params: Any, batch_stats: Any, part: Batch, key: jax.Array) -> tuple[Any, Any]:
        variables = {"params": params, "batch_stats": batch_stats}
        outputs, updated = module.apply(
            variables, part.image, mutable=["batch_stats"], rngs={"dropout": key}
        )
        losses = task.loss(outputs, part) * (1 if weights is None else weights)
        return losses.mean() / parts, updated.get("batch_stats", {})

    def accumulate(carry: tuple[Any, Any], each: Any) -> tuple[tuple[Any, Any], jax.Array]:
        (total, stats), (part, key) = carry, each
        (loss, stats), grads = jax.value_and_grad(objective, has_aux=True)(
            state.params, stats, part.changed(pictures=network.activation == IMAGE), key
        )
        return (optax.tree.add(total, grads), stats), loss

    start = (optax.tree.zeros_like(state.params), state.batch_stats)
    (grads, batch_stats), losses = lax.scan(
        accumulate, start, (batch, jax.random.split(key, parts))
    )
    grads, loss = collectives.mean((grads, losses.sum()), AXIS)
    updates, optimiser_state = optimiser.update(grads, state.optimiser, state.params)
    params = optax.apply_updates(state.params, optax.tree.scale(rate, updates))
    metrics = {"loss": loss, "gradient_norm": optax.tree.norm(grads)}
    return State(params, batch_stats, optimiser_state), metrics


def validation_step(
    variables: Variables, batch: Batch, *, module: nn.Module, task: Task
) -> dict[str, jax.Array]:
    """The figures of every device's films, from this one's `batch` (1, N, ...)."""
    batch = jax.tree.map(lambda x: x[0], batch)
    outputs: Any = module.apply(variables, batch.image)
    loss = jnp.where(batch.labelled.any(1), task.loss(outputs, batch), jnp.nan)
    return lax.all_gather({"loss": loss, **task.metrics(outputs, batch)}, AXIS, tiled=True)
