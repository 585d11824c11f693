"""A network, a task and an optimiser, compiled for the devices at hand."""

import functools
from collections.abc import Iterable, Sequence
from concurrent.futures import Future
from typing import Any

import jax
import numpy as np
import optax

from jcxr.data.batch import Batch
from jcxr.models.layers import Layers
from jcxr.models.network import Network, Variables
from jcxr.runtime.allocator import return_freed_memory
from jcxr.runtime.parallel import in_background
from jcxr.training import step
from jcxr.training.data_parallel import DataParallel, compute_dtype
from jcxr.training.step import State
from jcxr.training.task import Task

_FEW_PIXELS = 2**16


class Trainer:
    """Each batch goes through in `parts`, whose gradients are summed before one update.

    Attributes:
        table: the places of one part, or of a validation batch.
        rows: the films of a training batch that this process is to give to `step`.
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
        parts: int = 1,
        seed: int = 0,
    ) -> None:
        self.batch_size = batch_size
        self.table = table = DataParallel(devices, batch_size // parts)
        self.rows = [part * table.films + row for part in range(parts) for row in table.rows]
        self._task, self._optimiser, self._parts, self._seed = task, optimiser, parts, seed
        dtype = compute_dtype(precision, devices[0].platform)
        train = functools.partial(
            step.train_step,
            films=table.films,
            network=network,
            dtype=dtype,
            task=task,
            optimiser=optimiser,
        )
        module = network.module(Layers(dtype=dtype))
        validate = functools.partial(step.validation_step, module=module, task=task)
        self.mapped_step = table.pmap(train, in_axes=(None, 1, None, None), donate_argnums=0)
        self._validate = table.pmap(validate, in_axes=(None, 1))
        self._compiled: Future[jax.stages.Compiled] | None = None

    def start(self, variables: Variables) -> State:
        """The first state, on the host. Every optimiser's own starts as zeros."""
        shapes = jax.eval_shape(self._optimiser.init, variables["params"])
        zeros = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), shapes)
        return State(variables["params"], variables.get("batch_stats", {}), zeros)

    def place(self, state: State) -> State:
        return self.table.replicate(state)

    def arguments(self, state: State, batch: Batch) -> tuple[Any, ...]:
        """What to trace `mapped_step` with."""
        return (
            state,
            self.table.deal(batch, self._parts),
            np.float32(0),
            np.array([0, 0], np.uint32),
        )

    def compile(self, state: State, batch: Batch) -> Future[jax.stages.Compiled]:
        """Starts to compile the step for arrays like these, once, while the caller goes on."""
        if self._compiled is None:
            lowered = self.mapped_step.lower(*self.arguments(state, batch))
            on_cpu = self.table.devices[0].platform == "cpu"
            options = cpu_options(batch.image.size // self._parts) if on_cpu else None
            self._compiled = in_background(functools.partial(_compile, lowered, options))
        return self._compiled

    def step(
        self, state: State, batch: Batch, rate: float, number: int = 0
    ) -> tuple[State, dict[str, jax.Array]]:
        """Uses up `state`, and returns before the work is done."""
        dealt = self.table.join(self.table.deal(batch, self._parts))
        return self.compile(state, batch).result()(
            state, dealt, np.float32(rate), np.array([self._seed, number], np.uint32)
        )

    def validate(self, variables: Variables, batches: Iterable[Batch]) -> dict[str, float]:
        """The mean "loss", and the task's summary. Each batch holds `table.rows`."""
        local = self.table.replicate(variables, locally=True)
        results = [jax.device_get(self._validate(local, self.table.deal(b, 1))) for b in batches]
        values = {
            name: np.concatenate([result[name][: self.table.films] for result in results])
            for name in results[0]
        }
        means = {name: float(np.nanmean(v)) for name, v in values.items() if not np.isnan(v).all()}
        return {"loss": means["loss"], **self._task.summary(means)}


def _compile(lowered: jax.stages.Lowered, options: dict[str, Any] | None) -> jax.stages.Compiled:
    compiled = lowered.compile(options)
    return_freed_memory()
    return compiled


def cpu_options(pixels: int) -> dict[str, Any]:
    """A small step hides its waits by running operations at once. A large one saves memory."""
    aim = "CONCURRENCY" if pixels <= _FEW_PIXELS else "MEMORY"
    return {
        "xla_cpu_scheduler_type": f"CPU_SCHEDULER_TYPE_{aim}_OPTIMIZED",
        "xla_backend_optimization_level": 1,  # Higher ones compile for longer, and run no faster.
    }
