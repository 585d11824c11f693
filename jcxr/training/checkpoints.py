"""Orbax checkpoints: the latest two and the best. Each is written whole or not at all."""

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

from jcxr.errors import JcxrError
from jcxr.runtime import cluster
from jcxr.training.step import State

logger = logging.getLogger(__name__)

_SPARE_BYTES = 8_000_000
_DAMAGED = "damaged"


class Progress(NamedTuple):
    """How far a run has come. `seconds` is the time spent on the steps that were kept."""

    step: int = 0
    seconds: float = 0
    best_step: int = 0
    best_score: float | None = None


class Checkpoints:
    """Only the first process touches the folder. Every process calls the methods."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def save(self, state: State, progress: Progress) -> None:
        """`state` is on the host, so that it can be restored on any number of devices."""
        cluster.on_first(self._save, state, progress)

    def restore(self, template: State) -> tuple[State, Progress] | None:
        """The latest sound checkpoint, if there is any, as arrays of the shapes in `template`."""
        found = cluster.on_first(self._latest, template)
        return found and (jax.tree.unflatten(jax.tree.structure(template), found[0]), found[1])

    def _save(self, state: State, progress: Progress) -> None:
        about = progress._asdict() | {"checksum": _checksum(state, progress)}
        items = ocp.args.Composite(
            state=ocp.args.StandardSave(state), progress=ocp.args.JsonSave(about)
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
        old = [self._folder / str(n) for n in self._steps()[2:] if n != progress.best_step]
        for path in (*old, *self._folder.glob("*.orbax-checkpoint-tmp*")):  # A kill leaves a draft.
            shutil.rmtree(path, ignore_errors=True)

    def _latest(self, template: State) -> tuple[list[np.ndarray], Progress] | None:
        causes: dict[Path, str] = {}
        for path in (self._folder / str(step) for step in self._steps()):
            try:
                state, progress = _read(path, template)
            except MemoryError:
                raise
            except Exception as error:  # Orbax wraps what it meets in a bare Exception.
                causes[path] = f"The checkpoint {path} cannot be read ({_cause(error)})."
                continue
            for damaged, cause in causes.items():
                aside = self._folder / f"{_DAMAGED}-{damaged.name}-{uuid.uuid4().hex[:6]}"
                damaged.rename(aside)
                logger.warning("%s It is now %s, and step %d serves.", cause, aside, progress.step)
            return jax.tree.leaves(state), progress
        if causes:
            raise JcxrError(
                f"{next(iter(causes.values()))} No earlier one can. Restore it, or move "
                f"{self._folder} away to train from the start."
            )
        return None

    def _steps(self) -> list[int]:
        """The latest first."""
        names = (path.name for path in self._folder.glob("*"))
        return sorted((int(name) for name in names if name.isdecimal()), reverse=True)

    def _require_room(self, state: State) -> None:
        """Meets a full disk or quota before Orbax does, whose threads would each print a trace."""
        if hasattr(os, "posix_fallocate"):
            size = sum(np.asarray(leaf).nbytes for leaf in jax.tree.leaves(state))
            with tempfile.TemporaryFile(dir=self._folder) as probe:
                os.posix_fallocate(probe.fileno(), 0, size + _SPARE_BYTES)


def _read(path: Path, template: State) -> tuple[State, Progress]:
    """Orbax checks neither the arrays' shapes nor their contents."""
    items = ocp.args.Composite(
        state=ocp.args.StandardRestore(template), progress=ocp.args.JsonRestore()
    )
    restored = _checkpointer().restore(path.resolve(), args=items)
    state, about = restored.state, dict(restored.progress)
    checksum = about.pop("checksum", None)
    if jax.tree.map(np.shape, state) != jax.tree.map(np.shape, template):
        raise ValueError("it does not fit the network")
    if checksum not in (None, _checksum(state, progress := Progress(**about))):
        raise ValueError("its contents have changed")
    return state, progress


def _checksum(state: State, progress: Progress) -> int:
    total = zlib.crc32(repr(progress).encode())
    for leaf in jax.tree.leaves(state):
        total = zlib.crc32(np.ascontiguousarray(leaf).data, total)
    return total


def _checkpointer() -> Any:
    """One that waits for no other process."""
    index = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(primary_host=index, active_processes={index})
    handler = ocp.CompositeCheckpointHandler(
        composite_options=ocp.CompositeOptions(multiprocessing_options=alone),
        state=ocp.StandardCheckpointHandler(multiprocessing_options=alone),
        progress=ocp.JsonCheckpointHandler(multiprocessing_options=alone),
    )
    return ocp.Checkpointer(handler, multiprocessing_options=alone)


def _cause(error: BaseException) -> str:
    """The message, less the source locations that TensorStore appends."""
    message = getattr(error, "strerror", None) or str(error)
    return message.partition(" [")[0].partition("\n")[0]
