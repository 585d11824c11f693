"""Orbax checkpoints: the latest and the best. Each is written whole or not at all."""

import os
import tempfile
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
import orbax.checkpoint as ocp
from orbax.checkpoint import checkpoint_managers as policies

from jcxr.errors import JcxrError
from jcxr.training.step import State

_SPARE_BYTES = 8_000_000


class Progress(NamedTuple):
    """How far a run has come. `seconds` is the time spent on the steps that were kept."""

    step: int = 0
    seconds: float = 0
    best_step: int = 0
    best_score: float | None = None


class Checkpoints:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        best = policies.BestN(
            get_metric_fn=lambda metrics: metrics["rank"],
            n=1,
            keep_checkpoints_without_metrics=False,
        )
        options = ocp.CheckpointManagerOptions(
            preservation_policy=policies.AnyPreservationPolicy([policies.LatestN(1), best]),
            best_fn=lambda metrics: metrics["rank"],
            enable_async_checkpointing=False,
            cleanup_tmp_directories=True,
        )
        self._manager = ocp.CheckpointManager(folder.resolve(), options=options)

    def save(self, state: State, progress: Progress) -> None:
        """`state` is on the host, so that it can be restored on any number of devices."""
        items = ocp.args.Composite(
            state=ocp.args.StandardSave(state), progress=ocp.args.JsonSave(progress._asdict())
        )
        rank = progress.step if progress.step == progress.best_step else -1
        try:
            self._require_room(state)
            saved = self._manager.save(
                progress.step, args=items, metrics={"rank": rank}, force=True
            )
        except (OSError, ValueError) as error:  # TensorStore reports a full disk as a ValueError.
            raise JcxrError(
                f"No checkpoint could be written to {self._folder} ({_cause(error)}). The last "
                "good one stays. Free some space, then run the same command to resume."
            ) from None
        assert saved, "Orbax skips a step that it holds already."

    def restore(self, template: State) -> tuple[State, Progress] | None:
        """The latest checkpoint, if there is one, as arrays of the shapes in `template`."""
        step = self._manager.latest_step()
        if step is None:
            return None
        blank = jax.tree.map(lambda x: np.empty(x.shape, x.dtype), template)
        items = ocp.args.Composite(
            state=ocp.args.StandardRestore(blank), progress=ocp.args.JsonRestore()
        )
        try:
            restored = self._manager.restore(step, args=items)
            if jax.tree.map(np.shape, restored.state) != jax.tree.map(np.shape, blank):
                raise ValueError("it does not fit the network")  # Orbax does not check.
        except Exception as error:  # Orbax wraps what it meets in a bare Exception.
            raise JcxrError(
                f"The checkpoint {self._folder / str(step)} cannot be read ({_cause(error)}). "
                "Move it out of the run folder to go on from the one before."
            ) from None
        return restored.state, Progress(**restored.progress)

    def close(self) -> None:
        self._manager.close()

    def _require_room(self, state: State) -> None:
        """Meets a full disk or quota before Orbax does, whose threads would each print a trace."""
        if hasattr(os, "posix_fallocate"):
            size = sum(np.asarray(leaf).nbytes for leaf in jax.tree.leaves(state))
            with tempfile.TemporaryFile(dir=self._folder) as probe:
                os.posix_fallocate(probe.fileno(), 0, size + _SPARE_BYTES)


def _cause(error: BaseException) -> str:
    """The message, less the source locations that TensorStore appends."""
    message = getattr(error, "strerror", None) or str(error)
    return message.partition(" [")[0].partition("\n")[0]
