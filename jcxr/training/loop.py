"""Runs the training loop, with its logging, validation, checkpoints and early stopping."""

import concurrent.futures
import contextlib
import dataclasses
import functools
import logging
import signal
import time
from collections.abc import Callable
from pathlib import Path

import grain
import jax
import numpy as np

from jcxr.data.pipeline import prefetch
from jcxr.errors import Interrupted, JcxrError
from jcxr.models.outputs import Variables
from jcxr.runtime import cluster
from jcxr.runtime.parallel import in_background
from jcxr.runtime.progress import Workload, track
from jcxr.training.checkpoints import Checkpoints, Progress
from jcxr.training.interrupts import deferred_signals
from jcxr.training.logs import MetricsLog
from jcxr.training.profile import StepProfiler
from jcxr.training.step import TrainState
from jcxr.training.trainer import Trainer

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class TrainingPlan:
    """Says how long to train, and when to log, validate and save.

    Attributes:
        steps: the length of the run.
        log_every: the steps between rows of the log.
        validate_every: the steps between validations. A checkpoint follows each.
        checkpoint_seconds: a checkpoint is also saved once the last is this old.
        patience: training ends this many steps after the best model's; with 0, only at `steps`.
        profile_steps: how many steps to record a profiler trace of.
    """

    steps: int
    log_every: int
    validate_every: int
    checkpoint_seconds: float
    patience: int = 0
    profile_steps: int = 0

    def validates_at(self, step: int) -> bool:
        """Returns whether a validation follows `step`, as one always does the last."""
        return step % self.validate_every == 0 or step == self.steps

    def is_over(self, progress: Progress) -> bool:
        """Returns whether the run has taken all its steps or has run out of patience."""
        steps_since_best = progress.step - progress.best_step
        return progress.step == self.steps or 0 < self.patience <= steps_since_best


@dataclasses.dataclass(frozen=True)
class TrainingJob:
    """Holds all that the loop needs: what to train, on what, and what to do with the result.

    Attributes:
        initial_state: the state to start from, unless there is a checkpoint.
        learning_rate: gives the rate of each step, counting from 0.
        batches: this process's rows of each step's batch.
        validation: its rows of the validation batches. With None, the latest model is the best.
        save_best: is given the variables of each model that is the best so far, in the first
            process alone.
    """

    trainer: Trainer
    plan: TrainingPlan
    initial_state: TrainState
    learning_rate: Callable[[int], float]
    batches: grain.MapDataset
    validation: grain.MapDataset | None
    save_best: Callable[[Variables], None]


def train(job: TrainingJob, workdir: Path) -> Progress:
    """Trains to the end of the plan, from the latest checkpoint in `workdir` if there is one.

    It may be called from any thread, and within a running event loop.

    Raises:
        Interrupted: on SIGINT, SIGTERM or `KeyboardInterrupt`, once a checkpoint is saved.
        JcxrError: if training diverges, or runs out of memory or disk space.
    """
    checkpoints = Checkpoints(workdir / "checkpoints")
    restored = checkpoints.restore(job.initial_state)
    state, progress = restored or (job.initial_state, Progress())
    if job.plan.is_over(progress):
        logger.info("Training is complete already.")
        return progress
    if restored:
        logger.info("Resuming from step %d.", progress.step)
    try:
        with (
            contextlib.closing(MetricsLog(workdir, progress.step)) as log,
            contextlib.closing(StepProfiler(workdir, job.plan.profile_steps)) as profiler,
            deferred_signals() as signals,
        ):
            return _Loop(job, state, progress, checkpoints, log, signals).run(profiler)
    except jax.errors.JaxRuntimeError as error:
        if "out of memory" not in str(error).lower():
            raise
        raise JcxrError(
            "A step does not fit in memory. Train in a new --workdir with a higher "
            "--config.train.accumulate or a lower --config.data.size."
        ) from None


class _Loop:
    """Takes the steps of one launch. Every process decides alike when to log, save and stop.

    Args:
        state: on the host, as of `progress`.
        signals: gains the number of any signal that asks the run to stop.
    """

    def __init__(
        self,
        job: TrainingJob,
        state: TrainState,
        progress: Progress,
        checkpoints: Checkpoints,
        log: MetricsLog,
        signals: list[int],
    ) -> None:
        self._job = job
        self._checkpoints = checkpoints
        self._log = log
        self._signals = signals
        self._saved = progress  # That of the last checkpoint.
        self._latest = progress.step, state  # One attribute, which no interrupt can half update.
        self._writing = in_background(lambda: None)  # It is done once that one is on the disk.
        self._saved_at = time.monotonic()
        self._started_at = self._saved_at - progress.seconds

    def run(self, profiler: StepProfiler) -> Progress:
        """Trains until the plan is over, and returns the progress of the last checkpoint."""
        try:
            self._take_steps(profiler)
        except KeyboardInterrupt:
            if self._can_save_after_interrupt():
                self._signals.append(int(signal.SIGINT))
                self._save()  # It ends in `Interrupted`.
            raise
        finally:
            concurrent.futures.wait([self._writing])
        cluster.on_first(self._writing.result)
        if self._saved.step < self._job.plan.steps:
            best_step = self._saved.best_step
            logger.info("Stopping early: no model since step %d is better.", best_step)
        return self._saved

    def _take_steps(self, profiler: StepProfiler) -> None:
        job = self._job
        plan = job.plan
        trainer = job.trainer
        done, state = self._latest
        trainer.compile(state, job.batches[done]).result()
        cluster.gather(None)  # Devices do not wait long for one that is still compiling.
        state = trainer.replicate(state)
        window = _MetricsWindow(trainer.batch_size)
        shown: dict[str, float] = {}
        with (
            contextlib.closing(prefetch(job.batches[done : plan.steps])) as batches,
            track(Workload("Training", "step", plan.steps, done)) as advance,
        ):
            for step in range(done + 1, plan.steps + 1):
                with profiler.step(step, state):
                    asked_at = time.monotonic()
                    batch = next(batches)
                    input_wait = time.monotonic() - asked_at
                    any_wants_to_save = trainer.data_parallel.any_process(self._wants_to_save)
                    state, metrics = trainer.step(state, batch, job.learning_rate(step - 1), step)
                    self._latest = step, state
                    window.add(metrics, input_wait)
                advance(**shown)
                saves = plan.validates_at(step) or any_wants_to_save()
                if saves or step % plan.log_every == 0:
                    means = window.flush()
                    _require_finite(means, step, self._saved.step)
                    self._log.write(step, {f"train/{name}": value for name, value in means.items()})
                    shown = {"loss": means["loss"]}
                if saves:
                    self._save()
                    if plan.is_over(self._saved):
                        break
                    window.reset()

    def _wants_to_save(self) -> bool:
        is_overdue = time.monotonic() - self._saved_at > self._job.plan.checkpoint_seconds
        return is_overdue or bool(self._signals)

    def _can_save_after_interrupt(self) -> bool:
        """Returns whether there is a state to save after a `KeyboardInterrupt` was raised.

        Without a signal, one may come from a debugger or another thread. After a signal, the run
        has saved already, or a second signal has asked it not to.
        """
        step, state = self._latest
        if self._signals or cluster.count() > 1 or step == self._saved.step:
            return False
        # A step that was cut short has used up the state before it.
        return not any(leaf.is_deleted() for leaf in jax.tree.leaves(state))

    def _save(self) -> None:
        """Validates the latest state if that is due, saves it, and stops if any process asks to.

        The checkpoint is written while later steps run. The next call raises any error of that.
        """
        self._writing.result()
        step, device_state = self._latest
        state = jax.tree.map(np.array, device_state)
        progress = self._saved
        _require_finite(state, step, progress.step)
        if self._job.plan.validates_at(step):
            score = self._validate(state.variables, step)
            if self._is_best(score):
                progress = progress._replace(best_step=step, best_score=score)
                cluster.on_first(self._job.save_best, state.variables)
        self._saved = progress._replace(step=step, seconds=time.monotonic() - self._started_at)
        self._writing = in_background(functools.partial(self._checkpoints.save, state, self._saved))
        self._saved_at = time.monotonic()
        for signals in cluster.gather(self._signals[:1]):
            if signals:
                cluster.on_first(self._writing.result)
                message = f"Stopped and saved at step {step}. Run the same command to resume."
                raise Interrupted(message, signals[0])

    def _is_best(self, score: float | None) -> bool:
        best_score = self._saved.best_score
        if score is None or best_score is None:
            return True
        if self._job.plan.patience:  # If ties won, they could put off stopping for ever.
            return score > best_score
        return score >= best_score

    def _validate(self, variables: Variables, step: int) -> float | None:
        """Logs the validation metrics, and returns their score if there are validation films."""
        job = self._job
        if job.validation is None:
            return None
        with contextlib.closing(prefetch(job.validation)) as batches:
            means = job.trainer.validate(variables, batches)
        self._log.write(step, {f"val/{name}": value for name, value in means.items()})
        figures = ", ".join(f"{name} {x:.4f}" for name, x in means.items() if name != "score")
        logger.info("Step %d of %d, validation: %s", step, job.plan.steps, figures)
        return means["score"]


def _require_finite(tree: object, step: int, saved_step: int) -> None:
    if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(tree)):
        kept = f"The checkpoint of step {saved_step} stays. " if saved_step else ""
        raise JcxrError(
            f"The loss or the weights turned NaN or infinite by step {step}. {kept}"
            "Train in a new --workdir with a lower --config.optimiser.learning_rate."
        )


class _MetricsWindow:
    """Collects the steps' metrics between rows of the log, and leaves them on the devices."""

    def __init__(self, batch_size: int) -> None:
        self._batch_size = batch_size
        self.reset()

    def add(self, metrics: dict[str, jax.Array], input_wait: float) -> None:
        """Adds a step's metrics, and the seconds for which it waited for its batch."""
        if self._metrics:  # The host runs one step ahead of the devices, and no further.
            jax.block_until_ready(self._metrics[-1])
        self._metrics.append(metrics)
        self._input_wait += input_wait

    def flush(self) -> dict[str, float]:
        """Returns the metrics' means, the throughput and the fraction of time spent on waiting."""
        steps = jax.device_get(self._metrics)
        seconds = time.monotonic() - self._started_at
        means = {}
        for name in steps[0]:
            means[name] = sum(float(step[name]) for step in steps) / len(steps)
        means["films_per_second"] = self._batch_size * len(steps) / seconds
        means["input_wait"] = self._input_wait / seconds
        self.reset()
        return means

    def reset(self) -> None:
        """Empties the window, and restarts its clock."""
        self._metrics: list[dict[str, jax.Array]] = []
        self._started_at = time.monotonic()
        self._input_wait = 0.0
