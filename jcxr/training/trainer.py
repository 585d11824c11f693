"""A network, a task and an optimiser, compiled for the devices at hand."""

import functools
from collections.abc import Iterable, Sequence
from concurrent.futures import Future
from typing import Any

import jax
import numpy as np
import optax

from jcxr import runtime
from jcxr.data.batch import Batch
from jcxr.models.layers import Layers
from jcxr.models.network import Network, Variables
from jcxr.parallel import in_background
from jcxr.training import step
from jcxr.training.devices import AXIS, compute_dtype, deal, replicate
from jcxr.training.step import State
from jcxr.training.task import Task

_FEW_PIXELS = 2**16


class Trainer:
    """Each batch goes through in `parts`, whose gradients are summed before one update."""

    def __init__(
        self,
        network: Network,
        task: Task,
        optimiser: optax.GradientTransformation,
        devices: Sequence[jax.Device],
        *,
        precision: str = "auto",
        parts: int = 1,
    ) -> None:
        self._task, self._optimiser, self._devices, self._parts = task, optimiser, devices, parts
        self._network, self._dtype = network, compute_dtype(precision, devices[0].platform)
        module = network.module(Layers(dtype=self._dtype))
        validate = functools.partial(step.validation_step, module=module, task=task)
        self._validate = jax.pmap(validate, AXIS, in_axes=(None, 0), devices=devices)
        self._compiled: Future[jax.stages.Compiled] | None = None

    def start(self, variables: Variables) -> State:
        """The first state, on the host. Every optimiser's own starts as zeros."""
        shapes = jax.eval_shape(self._optimiser.init, variables["params"])
        zeros = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), shapes)
        return State(variables["params"], variables.get("batch_stats", {}), zeros)

    def place(self, state: State) -> State:
        return replicate(state, self._devices)

    def compile(self, state: State, batch: Batch) -> Future[jax.stages.Compiled]:
        """Starts to compile the step for arrays like these, once, while the caller goes on."""
        if self._compiled is None:
            lowered = self._lower(state, batch)
            on_cpu = self._devices[0].platform == "cpu"
            options = cpu_options(batch.image.size // self._parts) if on_cpu else None
            self._compiled = in_background(functools.partial(_compile, lowered, options))
        return self._compiled

    def step(self, state: State, batch: Batch, rate: float) -> tuple[State, dict[str, jax.Array]]:
        """Uses up `state`, and returns before the work is done."""
        return self.compile(state, batch).result()(state, self._deal(batch), np.float32(rate))

    def validate(self, state: State, batches: Iterable[Batch]) -> dict[str, float]:
        """The mean "loss", and the task's summary of the examples."""
        results = [self._judge(state.variables, batch) for batch in batches]
        values = {name: np.concatenate([r[name] for r in results]) for name in results[0]}
        means = {name: float(np.nanmean(v)) for name, v in values.items() if not np.isnan(v).all()}
        return {"loss": means["loss"], **self._task.summary(means)}

    def _judge(self, variables: Variables, batch: Batch) -> dict[str, np.ndarray]:
        dealt = jax.tree.map(lambda x: x[0], deal(batch, 1, len(self._devices)))
        metrics = jax.device_get(self._validate(variables, dealt))
        return {name: values.ravel()[: len(batch.image)] for name, values in metrics.items()}

    def _lower(self, state: State, batch: Batch) -> jax.stages.Lowered:
        train = functools.partial(
            step.train_step,
            films=len(batch.image) // self._parts,
            network=self._network,
            dtype=self._dtype,
            task=self._task,
            optimiser=self._optimiser,
        )
        mapped: Any = jax.pmap(
            train,
            AXIS,
            in_axes=(None, 1, None),
            out_axes=None,
            devices=self._devices,
            donate_argnums=0,
        )
        return mapped.lower(self.place(state), self._deal(batch), np.float32(0))

    def _deal(self, batch: Batch) -> Batch:
        return deal(batch, self._parts, len(self._devices))


def _compile(lowered: jax.stages.Lowered, options: dict[str, Any] | None) -> jax.stages.Compiled:
    compiled = lowered.compile(options)
    runtime.return_freed_memory()
    return compiled


def cpu_options(pixels: int) -> dict[str, Any]:
    """A small step hides its waits by running operations at once. A large one saves memory."""
    aim = "CONCURRENCY" if pixels <= _FEW_PIXELS else "MEMORY"
    return {
        "xla_cpu_scheduler_type": f"CPU_SCHEDULER_TYPE_{aim}_OPTIMIZED",
        "xla_backend_optimization_level": 1,  # Higher ones compile for longer, and run no faster.
    }
