"""Writes training curves to `metrics.jsonl` and for TensorBoard, and reads them back."""

import contextlib
import json
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.proto.summary_pb2 import Summary

from jcxr.io.files import write_text
from jcxr.runtime import cluster

_FILE_NAME = "metrics.jsonl"


def read_log(workdir: Path) -> list[dict[str, float]]:
    """Reads the rows of a run's `metrics.jsonl`, each a `step` with metrics by name.

    A last line that a kill cut short is skipped. A run without the file has no rows.
    """
    rows = []
    with contextlib.suppress(FileNotFoundError, json.JSONDecodeError):
        for line in (workdir / _FILE_NAME).read_text().splitlines():
            rows.append(json.loads(line))
    return rows


class MetricsLog:
    """Appends metrics to a run's `metrics.jsonl` and TensorBoard events.

    Only the first process writes. It does so on the caller's thread, so that a full disk is the
    caller's error.

    Args:
        step: where the run resumes. What an earlier launch logged after it is dropped.
    """

    def __init__(self, workdir: Path, step: int) -> None:
        self._path = workdir / _FILE_NAME
        self._events: Any = None
        if not cluster.is_first():
            return
        kept = [row for row in read_log(workdir) if row["step"] <= step]
        write_text(self._path, "".join(json.dumps(row) + "\n" for row in kept))
        (workdir / "tensorboard").mkdir(exist_ok=True)
        self._events = EventsWriter(str(workdir / "tensorboard" / "events"), f".{step:09}")
        # TensorBoard discards the earlier events from a session's first step onwards.
        self._write_event(step=step + 1, session_log=SessionLog(status=SessionLog.START))

    def write(self, step: int, values: Mapping[str, float]) -> None:
        """Logs one step's metrics, by names such as `train/loss`."""
        if not self._events:
            return
        with self._path.open("a") as file:
            file.write(json.dumps({"step": step, **values}) + "\n")
        scalars = [Summary.Value(tag=tag, simple_value=value) for tag, value in values.items()]
        self._write_event(step=step, summary=Summary(value=scalars))

    def close(self) -> None:
        """Closes the TensorBoard event file."""
        if self._events:
            self._events.close()

    def _write_event(self, **fields: object) -> None:
        self._events.write_event(Event(wall_time=time.time(), **fields))
        self._events.flush()
