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
from jcxr.runtime import cluster
from jcxr.runtime.parallel import progress_bar
from jcxr.training import interrupts
from jcxr.training.checkpoints import Checkpoints, Progress
from jcxr.training.logs import Log
from jcxr.training.profile import Profile
from jcxr.training.step import State
from jcxr.training.trainer import Trainer

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Plan:
    """When things happen. A checkpoint also follows every validation.

    Attributes:
        patience: training ends this many steps after the best model's; with 0, only at `steps`.
        profile_steps: how many to record a trace of.
    """

    steps: int
    log_every: int
    validate_every: int
    checkpoint_seconds: float
    patience: int = 0
    profile_steps: int = 0

    def is_over(self, progress: Progress) -> bool:
        idle = progress.step - progress.best_step
        return progress.step == self.steps or 0 < self.patience <= idle


@dataclasses.dataclass(frozen=True)
class Job:
    """What to train on, and what to do with the result.

    Attributes:
        initial: the state to start from, unless there is a checkpoint.
        batches, validation: this process's rows. With no validation, the latest model is the best.
        rate: the learning rate of each step, counting from 0.
        keep: in the first process, is given the variables of each model that is the best so far.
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
    checkpoints = Checkpoints(workdir / "checkpoints")
    restored = checkpoints.restore(job.initial)
    state, progress = restored or (job.initial, Progress())
    if job.plan.is_over(progress):
        logger.info("Training is complete already.")
        return progress
    if restored:
        logger.info("Resuming from step %d.", progress.step)
    try:
        with (
            contextlib.closing(Log(workdir, progress.step)) as log,
            contextlib.closing(Profile(workdir, job.plan.profile_steps)) as profile,
            interrupts.deferred() as signals,
        ):
            return _Run(job, progress, checkpoints, log, signals).take_steps(state, profile)
    except jax.errors.JaxRuntimeError as error:
        if "out of memory" not in str(error).lower():
            raise
        raise JcxrError(
            "A step does not fit in memory. Train in a new --workdir with a higher "
            "--config.train.accumulate or a lower --config.data.size."
        ) from None


class _Run:
    """The steps of one launch. Every process decides alike when to log, save and stop."""

    def __init__(
        self, job: Job, progress: Progress, checkpoints: Checkpoints, log: Log, signals: list[int]
    ) -> None:
        self._job, self._progress, self._checkpoints = job, progress, checkpoints
        self._log, self._signals = log, signals
        self._saved_at = time.monotonic()
        self._began = self._saved_at - progress.seconds

    def take_steps(self, state: State, profile: Profile) -> Progress:
        job, plan, trainer, done = self._job, self._job.plan, self._job.trainer, self._progress.step
        trainer.compile(state, job.batches[done]).result()
        cluster.gather(None)  # Devices do not wait long for one that is still compiling.
        state, window = trainer.place(state), _Window(trainer.batch_size)
        with (
            contextlib.closing(prefetch(job.batches[done : plan.steps])) as batches,
            progress_bar("Training", "step", plan.steps, done=done) as bar,
        ):
            for step in range(done + 1, plan.steps + 1):
                with profile.step(step, state):
                    asked = time.monotonic()
                    batch = next(batches)
                    waited = time.monotonic() - asked
                    wanted = trainer.table.vote(self._wants_to_save)
                    state, metrics = trainer.step(state, batch, job.rate(step - 1), step)
                    window.add(metrics, waited)
                bar.update()
                validating = step % plan.validate_every == 0 or step == plan.steps
                saving = validating or wanted()
                if saving or step % plan.log_every == 0:
                    means = window.close()
                    _require_finite(means, step, self._progress.step)
                    self._log.write(step, {f"train/{name}": value for name, value in means.items()})
                    bar.set_postfix(loss=f"{means['loss']:.4f}", refresh=False)
                if saving:
                    self._save(jax.tree.map(np.array, state), step, validating)
                    if plan.is_over(self._progress):
                        break
                    window.open()
        if self._progress.step < plan.steps:
            best = self._progress.best_step
            logger.info("Stopping early: no model since step %d is better.", best)
        return self._progress

    def _wants_to_save(self) -> bool:
        overdue = time.monotonic() - self._saved_at > self._job.plan.checkpoint_seconds
        return overdue or bool(self._signals)

    def _save(self, state: State, step: int, validating: bool) -> None:
        progress = self._progress
        _require_finite(state, step, progress.step)
        if validating:
            score, best = self._validate(state.variables, step), progress.best_score
            # Of equals the later is kept, unless that would put off stopping for ever.
            tie_wins = not self._job.plan.patience
            if score is None or best is None or score > best or (score == best and tie_wins):
                progress = progress._replace(best_step=step, best_score=score)
                cluster.on_first(self._job.keep, state.variables)
        self._progress = progress._replace(step=step, seconds=time.monotonic() - self._began)
        self._checkpoints.save(state, self._progress)
        self._saved_at = time.monotonic()
        if signals := [number for some in cluster.gather(self._signals[:1]) for number in some]:
            message = f"Stopped and saved at step {step}. Run the same command to resume."
            raise Interrupted(message, signals[0])

    def _validate(self, variables: Variables, step: int) -> float | None:
        job = self._job
        if job.validation is None:
            return None
        with contextlib.closing(prefetch(job.validation)) as batches:
            means = job.trainer.validate(variables, batches)
        self._log.write(step, {f"val/{name}": value for name, value in means.items()})
        figures = ", ".join(f"{name} {x:.4f}" for name, x in means.items() if name != "score")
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

    def __init__(self, batch_size: int) -> None:
        self._batch_size = batch_size
        self.open()

    def add(self, metrics: dict[str, jax.Array], waited: float) -> None:
        if self._metrics:  # Runs one step ahead of the devices, and no further.
            jax.block_until_ready(self._metrics[-1])
        self._metrics.append(metrics)
        self._waited += waited

    def close(self) -> dict[str, float]:
        steps = jax.device_get(self._metrics)
        seconds = time.monotonic() - self._since
        means = {name: sum(float(step[name]) for step in steps) / len(steps) for name in steps[0]}
        films = self._batch_size * len(steps)
        means |= {"films_per_second": films / seconds, "input_wait": self._waited / seconds}
        self.open()
        return means

    def open(self) -> None:
        self._metrics: list[dict[str, jax.Array]] = []
        self._since, self._waited = time.monotonic(), 0.0
