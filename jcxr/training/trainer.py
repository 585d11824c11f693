"""Compiles and runs the training and validation steps on the chosen devices."""

import functools
from collections.abc import Iterable, Sequence
from concurrent.futures import Future
from typing import Any

import jax
import numpy as np
import optax

from jcxr.data.batch import Batch
from jcxr.models.layers import Layers
from jcxr.models.network import Network
from jcxr.models.outputs import Variables
from jcxr.ops.platforms import compiler_options, compute_dtype, without_x64
from jcxr.runtime.allocator import return_freed_memory
from jcxr.runtime.parallel import in_background
from jcxr.training.data_parallel import DataParallel
from jcxr.training.step import TrainState, train_step, validation_step
from jcxr.training.task import Task


class Trainer:
    """Binds a network, a task and an optimiser to devices, and takes steps with them.

    Args:
        devices: those of all processes.
        batch_size: the number of examples in one update, over all processes.
        precision: one of `data_parallel.PRECISIONS`, for the activations. The state is float32.
        microbatches: how many equal parts of a batch go through in turn, to save memory. Their
            gradients are accumulated before one update.
        seed: decides any dropout, together with the step's number.

    Attributes:
        data_parallel: shards one microbatch, or one validation batch.
        rows: the indices within a training batch that this process must give to `step`.
        mapped_step: `train_step` under `pmap`, for tracing or export.
    """

    def __init__(
        self,
        network: Network,
        task: Task,
        optimiser: optax.GradientTransformation,
        devices: Sequence[jax.Device],
        *,
        batch_size: int,
        precision: str = "auto",
        microbatches: int = 1,
        seed: int = 0,
    ) -> None:
        microbatch_size = batch_size // microbatches
        self.batch_size = batch_size
        self.data_parallel = DataParallel(devices, microbatch_size)
        self.rows: list[int] = []
        for index in range(microbatches):
            self.rows += [index * microbatch_size + row for row in self.data_parallel.rows]
        self._task = task
        self._optimiser = optimiser
        self._microbatches = microbatches
        self._seed = seed
        self._compiled: Future[jax.stages.Compiled] | None = None

        dtype = compute_dtype(precision, devices[0])
        train = functools.partial(
            train_step,
            microbatch_size=microbatch_size,
            network=network,
            dtype=dtype,
            task=task,
            optimiser=optimiser,
        )
        module = network.module(Layers(dtype=dtype))
        validate = functools.partial(validation_step, module=module, task=task)
        pmap = self.data_parallel.pmap
        self.mapped_step = pmap(train, in_axes=(None, 1, None, None), donate_argnums=0)
        self._mapped_validation = pmap(validate, in_axes=(None, 1))

    @without_x64()
    def initial_state(self, variables: Variables) -> TrainState:
        """Returns the state before the first step, on the host.

        The optimiser's state is made of zeros, as that of each of jcxr's optimisers starts.
        """
        abstract = jax.eval_shape(self._optimiser.init, variables["params"])
        zeros = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), abstract)
        return TrainState(variables["params"], variables.get("batch_stats", {}), zeros)

    @without_x64()
    def replicate(self, state: TrainState) -> TrainState:
        """Replicates a state from the host on every device."""
        return self.data_parallel.replicate(state)

    def tracing_arguments(self, state: TrainState, batch: Batch) -> tuple[Any, ...]:
        """Returns arguments with which to trace `mapped_step`, for arrays shaped like these."""
        shards = self.data_parallel.shard(batch, self._microbatches)
        learning_rate = np.float32(0)
        rng = np.zeros(2, np.uint32)
        return state, shards, learning_rate, rng

    @without_x64()
    def compile(self, state: TrainState, batch: Batch) -> Future[jax.stages.Compiled]:
        """Starts to compile the step in the background, for arrays shaped like these.

        Later calls return the same future.
        """
        if self._compiled is None:
            lowered = self.mapped_step.lower(*self.tracing_arguments(state, batch))
            pixels = batch.image.size // self._microbatches
            options = compiler_options(self.data_parallel.devices[0], pixels)
            self._compiled = in_background(functools.partial(_compile, lowered, options))
        return self._compiled

    @without_x64()
    def step(
        self, state: TrainState, batch: Batch, learning_rate: float, step_number: int = 0
    ) -> tuple[TrainState, dict[str, jax.Array]]:
        """Dispatches one training step, and may return before the devices have finished it.

        Args:
            state: from `replicate` or the step before. It is donated, and so unusable after.
            batch: this process's `rows`, on the host.

        Returns:
            The new state, and the scalars `loss` and `gradient_norm`.
        """
        shards = self.data_parallel.shard(batch, self._microbatches)
        global_batch = self.data_parallel.to_global(shards)
        rng = np.array([self._seed, step_number], np.uint32)
        compiled = self.compile(state, batch).result()
        return compiled(state, global_batch, np.float32(learning_rate), rng)

    @without_x64()
    def validate(self, variables: Variables, batches: Iterable[Batch]) -> dict[str, float]:
        """Returns the mean `loss` over `batches`, and the task's summary of their metrics.

        Args:
            batches: each holds this process's `data_parallel.rows`.
        """
        variables = self.data_parallel.replicate(variables, locally=True)
        results = []
        for batch in batches:
            shards = self.data_parallel.shard(batch, microbatches=1)
            results.append(jax.device_get(self._mapped_validation(variables, shards)))
        unpadded = slice(self.data_parallel.batch_size)
        means = {}
        for name in results[0]:
            values = np.concatenate([result[name][unpadded] for result in results])
            if not np.isnan(values).all():
                means[name] = float(np.nanmean(values))
        return {"loss": means["loss"], **self._task.summary(means)}


def _compile(lowered: jax.stages.Lowered, options: dict[str, Any] | None) -> jax.stages.Compiled:
    compiled = lowered.compile(options)
    return_freed_memory()
    return compiled
