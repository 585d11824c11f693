"""The one training loop."""

import contextlib
import dataclasses
import logging
import time
from collections.abc import Callable
from pathlib import Path

import grain
import jax
import numpy as np

from jcxr.data.pipeline import prefetch
from jcxr.errors import Interrupted, JcxrError
from jcxr.models.network import Variables
from jcxr.parallel import progress_bar
from jcxr.training import interrupts
from jcxr.training.checkpoints import Checkpoints, Progress
from jcxr.training.logs import Log
from jcxr.training.step import State
from jcxr.training.trainer import Trainer

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Plan:
    """When things happen. A checkpoint also follows every validation.

    Attributes:
        patience: training ends this many steps after the best model's; with 0, only at `steps`.
    """

    steps: int
    log_every: int
    validate_every: int
    checkpoint_seconds: float
    patience: int = 0

    def is_over(self, progress: Progress) -> bool:
        idle = progress.step - progress.best_step
        return progress.step == self.steps or 0 < self.patience <= idle


@dataclasses.dataclass(frozen=True)
class Job:
    """What to train on, and what to do with the result.

    Attributes:
        initial: the state to start from, unless there is a checkpoint.
        rate: the learning rate of each step, counting from 0.
        validation: None makes the latest model the best.
        keep: is given the variables of each model that is the best so far.
    """

    trainer: Trainer
    plan: Plan
    initial: State
    rate: Callable[[int], float]
    batches: grain.MapDataset
    validation: grain.MapDataset | None
    keep: Callable[[Variables], None]


def train(job: Job, workdir: Path) -> Progress:
    """Trains to the end of the plan, from the latest checkpoint in `workdir` if there is one."""
    with contextlib.closing(Checkpoints(workdir / "checkpoints")) as checkpoints:
        restored = checkpoints.restore(job.initial)
        state, progress = restored or (job.initial, Progress())
        if job.plan.is_over(progress):
            logger.info("Training is complete already.")
            return progress
        if restored:
            logger.info("Resuming from step %d.", progress.step)
        try:
            with contextlib.closing(Log(workdir, progress.step)) as log:
                return _run(job, job.trainer.place(state), progress, checkpoints, log)
        except jax.errors.JaxRuntimeError as error:
            if "out of memory" not in str(error).lower():
                raise
            raise JcxrError(
                "A step does not fit in memory. Train in a new --workdir with a higher "
                "--config.train.accumulate or a lower --config.data.size."
            ) from None


def _run(
    job: Job, state: State, progress: Progress, checkpoints: Checkpoints, log: Log
) -> Progress:
    plan, window = job.plan, _Window()
    saved_at = time.monotonic()
    began = saved_at - progress.seconds
    with (
        interrupts.deferred() as signals,
        contextlib.closing(prefetch(job.batches[progress.step : plan.steps])) as batches,
        progress_bar("Training", "step", plan.steps, done=progress.step) as bar,
    ):
        for step in range(progress.step + 1, plan.steps + 1):
            asked = time.monotonic()
            batch = next(batches)
            waited = time.monotonic() - asked
            state, metrics = job.trainer.step(state, batch, job.rate(step - 1))
            window.add(metrics, waited, len(batch.image))
            bar.update()
            validating = step % plan.validate_every == 0 or step == plan.steps
            overdue = time.monotonic() - saved_at > plan.checkpoint_seconds
            saving = validating or overdue or bool(signals)
            if saving or step % plan.log_every == 0:
                means = window.close()
                _require_finite(means, step, progress.step)
                log.write(step, {f"train/{name}": value for name, value in means.items()})
                bar.set_postfix(loss=f"{means['loss']:.4f}", refresh=False)
            if not saving:
                continue
            on_host = jax.tree.map(np.array, state)
            _require_finite(on_host, step, progress.step)
            if validating:
                score = _validate(job, state, step, log)
                best = progress.best_score
                # Of equals the later is kept, unless that would put off stopping for ever.
                if (
                    score is None
                    or best is None
                    or score > best
                    or (score == best and not plan.patience)
                ):
                    progress = progress._replace(best_step=step, best_score=score)
                    job.keep(on_host.variables)
            progress = progress._replace(step=step, seconds=time.monotonic() - began)
            checkpoints.save(on_host, progress)
            saved_at, window = time.monotonic(), _Window()
            if signals:
                message = f"Stopped and saved at step {step}. Run the same command to resume."
                raise Interrupted(message, signals[0])
            if plan.is_over(progress) and step < plan.steps:
                logger.info("Stopping early: no model since step %d is better.", progress.best_step)
                break
    return progress


def _validate(job: Job, state: State, step: int, log: Log) -> float | None:
    if job.validation is None:
        return None
    with contextlib.closing(prefetch(job.validation)) as batches:
        means = job.trainer.validate(state, batches)
    log.write(step, {f"val/{name}": value for name, value in means.items()})
    figures = ", ".join(f"{name} {value:.4f}" for name, value in means.items() if name != "score")
    logger.info("Step %d of %d, validation: %s", step, job.plan.steps, figures)
    return means["score"]


def _require_finite(tree: object, step: int, saved: int) -> None:
    if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(tree)):
        kept = f"The checkpoint of step {saved} stays. " if saved else ""
        raise JcxrError(
            f"The loss or the weights turned NaN or infinite by step {step}. {kept}"
            "Train in a new --workdir with a lower --config.optimiser.learning_rate."
        )


class _Window:
    """The steps since the last log line. Their metrics stay on the devices until it closes."""

    def __init__(self) -> None:
        self._open()

    def add(self, metrics: dict[str, jax.Array], waited: float, films: int) -> None:
        if self._metrics:  # Runs one step ahead of the devices, and no further.
            jax.block_until_ready(self._metrics[-1])
        self._metrics.append(metrics)
        self._waited += waited
        self._films += films

    def close(self) -> dict[str, float]:
        steps = jax.device_get(self._metrics)
        seconds = time.monotonic() - self._since
        means = {name: sum(float(step[name]) for step in steps) / len(steps) for name in steps[0]}
        means |= {"films_per_second": self._films / seconds, "input_wait": self._waited / seconds}
        self._open()
        return means

    def _open(self) -> None:
        self._metrics: list[dict[str, jax.Array]] = []
        self._since, self._waited, self._films = time.monotonic(), 0.0, 0
