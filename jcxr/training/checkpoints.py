"""Saves and reads a run's Orbax checkpoints, of which it keeps the latest two and the best.

A checkpoint is a folder named after its step, and is written whole or not at all. It holds `state`,
the arrays of a `TrainState`, and `progress`, a JSON record of the `Progress`, format and checksum.
"""

import json
import logging
import os
import shutil
import tempfile
import uuid
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import orbax.checkpoint as ocp

from jcxr.errors import InputError, JcxrError
from jcxr.io.formats import require_known
from jcxr.models.outputs import Variables
from jcxr.runtime import cluster
from jcxr.training.checkpoint_migrations import FORMAT, upgrade_format_1
from jcxr.training.step import TrainState

logger = logging.getLogger(__name__)

_LATEST_KEPT = 2
_SPARE_BYTES = 8_000_000


class Progress(NamedTuple):
    """Records how far a run has come.

    Attributes:
        step: the number of steps taken.
        seconds: the time spent on them, without that of steps which were lost and taken again.
        best_step: the step of the best model so far, or 0 if there is none.
        best_score: that model's validation score, or None if it had no validation.
    """

    step: int = 0
    seconds: float = 0
    best_step: int = 0
    best_score: float | None = None


class _UnreadableCheckpoint(JcxrError):
    """Says that a checkpoint is damaged or does not fit, and why."""

    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(f"The checkpoint {path} cannot be read ({cause}).")


def kept_steps(folder: Path) -> list[int]:
    """Lists the steps that have a checkpoint in `folder`, `RUN/checkpoints`, in ascending order."""
    return sorted(int(path.name) for path in folder.glob("*") if path.name.isdecimal())


def read_variables(folder: Path, step: int) -> Variables:
    """Reads the network's variables from one checkpoint, and verifies its checksum.

    It changes nothing in `folder`, and waits for no other process.

    Args:
        folder: `RUN/checkpoints`.
        step: one of `kept_steps(folder)`.

    Returns:
        `params` and `batch_stats`, as nested dicts of NumPy arrays. The second may be empty.

    Raises:
        JcxrError: if the checkpoint is missing, damaged, or from a newer jcxr.
    """
    state, _ = _read(folder / str(step))
    return {"params": state["params"], "batch_stats": state["batch_stats"]}


class Checkpoints:
    """Saves a run's state in `folder`, and restores the latest.

    Every process calls the methods, but only the first touches the folder.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def save(self, state: TrainState, progress: Progress) -> None:
        """Writes a checkpoint, and deletes those that are no longer kept. It waits for no process.

        Args:
            state: NumPy arrays, so that any number of devices can restore them.

        Raises:
            JcxrError: if it cannot be written. The earlier checkpoints then stay.
        """
        if cluster.is_first():
            self._save(state, progress)

    def restore(self, template: TrainState) -> tuple[TrainState, Progress] | None:
        """Reads the latest valid checkpoint, or returns None if there is no checkpoint.

        Any later, damaged ones are renamed to `damaged-*`, with a warning.

        Args:
            template: a state with the structure and shapes that the checkpoint must have.

        Raises:
            JcxrError: if there are checkpoints, and none can be read.
        """
        # Only leaves travel between processes, since a message cannot hold Optax's classes.
        found = cluster.on_first(self._read_latest, template)
        if found is None:
            return None
        leaves, progress = found
        return jax.tree.unflatten(jax.tree.structure(template), leaves), progress

    def _save(self, state: TrainState, progress: Progress) -> None:
        record = {"format": FORMAT, **progress._asdict()}
        record["checksum"] = _checksum(state, record)
        items = ocp.args.Composite(
            state=ocp.args.StandardSave(state), progress=ocp.args.JsonSave(record)
        )
        try:
            self._folder.mkdir(exist_ok=True)
            self._require_room(state)
            _checkpointer().save(self._folder.resolve() / str(progress.step), args=items)
        except (OSError, ValueError) as error:  # TensorStore reports a full disk as a ValueError.
            raise JcxrError(
                f"No checkpoint could be written to {self._folder} ({_cause(error)}). The last "
                "good one stays. Free some space, then run the same command to resume."
            ) from None
        self._delete_old(progress.best_step)

    def _require_room(self, state: TrainState) -> None:
        """Meets a full disk or quota before Orbax does, whose threads would each print a trace."""
        if hasattr(os, "posix_fallocate"):
            size = sum(np.asarray(leaf).nbytes for leaf in jax.tree.leaves(state))
            with tempfile.TemporaryFile(dir=self._folder) as probe:
                os.posix_fallocate(probe.fileno(), 0, size + _SPARE_BYTES)

    def _delete_old(self, best_step: int) -> None:
        """Deletes all but the latest checkpoints and the best, and any that a kill cut short."""
        for step in kept_steps(self._folder)[:-_LATEST_KEPT]:
            if step != best_step:
                shutil.rmtree(self._folder / str(step), ignore_errors=True)
        for unfinished in list(self._folder.glob("*.orbax-checkpoint-tmp*")):
            shutil.rmtree(unfinished, ignore_errors=True)

    def _read_latest(self, template: TrainState) -> tuple[list[np.ndarray], Progress] | None:
        failures: dict[Path, _UnreadableCheckpoint] = {}
        for step in reversed(kept_steps(self._folder)):
            path = self._folder / str(step)
            try:
                state, progress = _read(path)
                leaves = _leaves_for(template, state, path)
            except _UnreadableCheckpoint as failure:
                failures[path] = failure
                continue
            self._set_aside(failures, progress.step)
            return leaves, progress
        if failures:
            latest_failure = next(iter(failures.values()))
            raise JcxrError(
                f"{latest_failure} No earlier one can. Restore it, or move "
                f"{self._folder} away to train from the start."
            )
        return None

    def _set_aside(self, failures: dict[Path, _UnreadableCheckpoint], restored_step: int) -> None:
        """Renames damaged checkpoints, so that the run can write those steps again."""
        for path, failure in failures.items():
            renamed = self._folder / f"damaged-{path.name}-{uuid.uuid4().hex[:6]}"
            path.rename(renamed)
            logger.warning("%s It is now %s, and step %d serves.", failure, renamed, restored_step)


def _read(path: Path) -> tuple[dict[str, Any], Progress]:
    """Reads and verifies a checkpoint of any format, with its state as nested dicts and lists."""
    items = ocp.args.Composite(state=ocp.args.StandardRestore(), progress=ocp.args.JsonRestore())
    try:
        restored = _checkpointer().restore(path.resolve(), args=items)
        state = restored.state
        record = dict(restored.progress)
        version = record.get("format", 1)
        require_known(path, version, FORMAT)
        if version == 1:
            state = upgrade_format_1(state, record)
        elif record.get("checksum") != _checksum(state, record):  # Orbax checks no contents.
            raise ValueError("its contents have changed")
        record.pop("format", None)
        record.pop("checksum", None)
        return state, Progress(**record)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # Orbax wraps what it meets in a bare Exception.
        raise _UnreadableCheckpoint(path, _cause(error)) from None


def _leaves_for(template: TrainState, state: dict[str, Any], path: Path) -> list[np.ndarray]:
    """Lists the arrays of `state` in the order of `template`, whose shapes they must have."""
    stored = _leaves_by_name(state)
    expected = _leaves_by_name(template)
    if jax.tree.map(np.shape, stored) != jax.tree.map(np.shape, expected):
        raise _UnreadableCheckpoint(path, "it does not fit the network")
    return [stored[name] for name in expected]


def _leaves_by_name(tree: Any) -> dict[str, Any]:
    """Flattens a tree under names such as `params/head/bias`.

    A named tuple gives the same names as the dict that Orbax restores in its place.
    """
    return {
        jax.tree_util.keystr(path, simple=True, separator="/"): leaf
        for path, leaf in jax.tree.leaves_with_path(tree)
    }


def _checksum(state: Any, record: dict[str, Any]) -> int:
    """Returns the CRC-32 of every array's name and bytes, and of the rest of `record`."""
    fields = {key: value for key, value in record.items() if key != "checksum"}
    checksum = zlib.crc32(json.dumps(fields, sort_keys=True).encode())
    leaves = _leaves_by_name(state)
    for name in sorted(leaves):
        checksum = zlib.crc32(name.encode(), checksum)
        checksum = zlib.crc32(np.ascontiguousarray(leaves[name]).data, checksum)
    return checksum


def _checkpointer() -> Any:
    """Returns an Orbax checkpointer that waits for no other process."""
    index = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(primary_host=index, active_processes={index})
    handler = ocp.CompositeCheckpointHandler(
        composite_options=ocp.CompositeOptions(multiprocessing_options=alone),
        state=ocp.StandardCheckpointHandler(multiprocessing_options=alone),
        progress=ocp.JsonCheckpointHandler(multiprocessing_options=alone),
    )
    return ocp.Checkpointer(handler, multiprocessing_options=alone)


def _cause(error: BaseException) -> str:
    """Returns the first line of an error's message, less TensorStore's source locations."""
    message = getattr(error, "strerror", None) or str(error)
    return message.partition(" [")[0].partition("\n")[0]
