"""A profiler's trace of a few steps, for TensorBoard or Perfetto."""

import contextlib
import logging
from collections.abc import Iterator
from pathlib import Path

import jax

from jcxr.runtime import cluster

logger = logging.getLogger(__name__)

_WARM_UP = 2


class Profile:
    """Records `steps` of the first process, after the first few that it takes."""

    def __init__(self, workdir: Path, steps: int) -> None:
        self._folder, self._steps = workdir / "tensorboard", steps if cluster.is_first() else 0
        self._seen, self._is_on = 0, False

    @contextlib.contextmanager
    def step(self, number: int, before: object) -> Iterator[None]:
        """`before` is the result of the step before."""
        if self._steps and self._seen in (_WARM_UP, _WARM_UP + self._steps):
            jax.block_until_ready(before)
            self.close() if self._is_on else self._start()
        self._seen += 1
        with jax.profiler.StepTraceAnnotation("train", step_num=number):
            yield

    def close(self) -> None:
        if self._is_on:
            self._is_on = False
            jax.profiler.stop_trace()
            logger.info("The trace is in %s.", self._folder / "plugins" / "profile")

    def _start(self) -> None:
        options = jax.profiler.ProfileOptions()
        options.python_tracer_level = 0  # Tracing every call would itself starve the devices.
        jax.profiler.start_trace(self._folder, profiler_options=options)
        self._is_on = True
