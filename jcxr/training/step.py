"""Defines the training and validation steps, as pure functions of one device's shard."""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jax import lax

from jcxr.data.batch import Batch
from jcxr.models.layers import Layers
from jcxr.models.network import Network
from jcxr.models.outputs import Variables
from jcxr.ops import collectives
from jcxr.training.data_parallel import AXIS, example_weights
from jcxr.training.task import Task


class TrainState(NamedTuple):
    """Holds all that a step updates. Checkpoints store it under the names of its fields.

    Attributes:
        params: the network's trainable variables.
        batch_stats: its other variables, such as batch norm's running statistics.
        optimiser: the Optax state.
    """

    params: Any
    batch_stats: Any
    optimiser: Any

    @property
    def variables(self) -> Variables:
        """Returns the network's variables, as Flax's `apply` takes them."""
        return {"params": self.params, "batch_stats": self.batch_stats}


def train_step(
    state: TrainState,
    batch: Batch,
    learning_rate: jax.Array,
    rng: jax.Array,
    *,
    microbatch_size: int,
    network: Network,
    dtype: Any,
    task: Task,
    optimiser: optax.GradientTransformation,
) -> tuple[TrainState, dict[str, jax.Array]]:
    """Accumulates gradients over microbatches and devices, and applies one update.

    Args:
        batch: this device's shard, with leading axes (microbatches, shard size).
        learning_rate: a float32 scalar, which multiplies the optimiser's updates.
        rng: uint32 (2,), the run's seed and the step's number, as the key data for any dropout.
        microbatch_size: the number of examples in a microbatch, over all devices. Rows beyond it
            are padding, which counts neither in the loss nor in batch norm.
        dtype: that of the activations.

    Returns:
        The new state, and the `loss` and `gradient_norm`. All are the same on every device.
    """
    microbatches, shard_size = batch.image.shape[:2]
    weights = example_weights(microbatch_size, shard_size)
    if weights is not None:  # A loss that pools the batch must not see the padding.
        batch = batch.with_padding(weights == 0)
    module = network.module(Layers(train=True, dtype=dtype, axis_name=AXIS, weights=weights))

    step_key = jax.random.wrap_key_data(rng, impl="threefry2x32")
    device_key = jax.random.fold_in(step_key, lax.axis_index(AXIS))
    keys = jax.random.split(device_key, microbatches)

    def loss_fn(params: Any, batch_stats: Any, microbatch: Batch, key: jax.Array) -> Any:
        variables = {"params": params, "batch_stats": batch_stats}
        outputs, updated = module.apply(
            variables, microbatch.image, mutable=["batch_stats"], rngs={"dropout": key}
        )
        losses = task.loss(outputs, microbatch) * (1 if weights is None else weights)
        return losses.mean() / microbatches, updated.get("batch_stats", {})

    def accumulate(carry: tuple[Any, Any], inputs: Any) -> tuple[tuple[Any, Any], jax.Array]:
        summed_grads, batch_stats = carry
        microbatch, key = inputs
        grad_fn = jax.value_and_grad(loss_fn, has_aux=True)
        (loss, batch_stats), grads = grad_fn(state.params, batch_stats, microbatch.augmented(), key)
        return (optax.tree.add(summed_grads, grads), batch_stats), loss

    initial = (optax.tree.zeros_like(state.params), state.batch_stats)
    (grads, batch_stats), losses = lax.scan(accumulate, initial, (batch, keys))
    grads, loss = collectives.pmean((grads, losses.sum()), AXIS)
    updates, optimiser_state = optimiser.update(grads, state.optimiser, state.params)
    params = optax.apply_updates(state.params, optax.tree.scale(learning_rate, updates))
    metrics = {"loss": loss, "gradient_norm": optax.tree.norm(grads)}
    return TrainState(params, batch_stats, optimiser_state), metrics


def validation_step(
    variables: Variables, batch: Batch, *, module: nn.Module, task: Task
) -> dict[str, jax.Array]:
    """Computes the loss and the task's metrics for each example, and gathers them from all devices.

    Args:
        batch: this device's shard, with leading axes (1, shard size).

    Returns:
        Arrays (devices * shard size,) by name, with NaN for an example that is not `valid`.
    """
    batch = jax.tree.map(lambda x: x[0], batch)
    outputs: Any = module.apply(variables, batch.image)
    metrics = {"loss": task.loss(outputs, batch), **task.metrics(outputs, batch)}
    if batch.valid is not None:
        metrics = {name: jnp.where(batch.valid, x, jnp.nan) for name, x in metrics.items()}
    return lax.all_gather(metrics, AXIS, tiled=True)
