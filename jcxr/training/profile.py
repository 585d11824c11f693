"""Records a profiler trace of a few training steps, for TensorBoard or Perfetto."""

import contextlib
import logging
from collections.abc import Iterator
from pathlib import Path

import jax

from jcxr.runtime import cluster

logger = logging.getLogger(__name__)

_WARM_UP_STEPS = 2


class StepProfiler:
    """Traces a number of `steps` in the first process, after a short warm-up. With 0, none."""

    def __init__(self, workdir: Path, steps: int) -> None:
        self._folder = workdir / "tensorboard"
        self._steps = steps if cluster.is_first() else 0
        self._steps_seen = 0
        self._is_tracing = False

    @contextlib.contextmanager
    def step(self, number: int, previous_result: object) -> Iterator[None]:
        """Labels one step in the trace, and starts or stops the trace before it if that is due.

        Args:
            previous_result: arrays from the step before, to wait for at either end of the trace.
        """
        if self._steps and self._steps_seen == _WARM_UP_STEPS:
            jax.block_until_ready(previous_result)
            self._start()
        elif self._is_tracing and self._steps_seen == _WARM_UP_STEPS + self._steps:
            jax.block_until_ready(previous_result)
            self.close()
        self._steps_seen += 1
        with jax.profiler.StepTraceAnnotation("train", step_num=number):
            yield

    def close(self) -> None:
        """Stops and writes the trace, if one is being recorded."""
        if self._is_tracing:
            self._is_tracing = False
            jax.profiler.stop_trace()
            logger.info("The trace is in %s.", self._folder / "plugins" / "profile")

    def _start(self) -> None:
        options = jax.profiler.ProfileOptions()
        options.python_tracer_level = 0  # Tracing every call would itself starve the devices.
        jax.profiler.start_trace(self._folder, profiler_options=options)
        self._is_tracing = True
