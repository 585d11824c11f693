"""Training curves, in `metrics.jsonl` and for TensorBoard."""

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

Row = dict[str, float]


def read_log(workdir: Path) -> list[Row]:
    """Every whole line. A kill may have cut the last one short."""
    rows = []
    with contextlib.suppress(FileNotFoundError, json.JSONDecodeError):
        for line in (workdir / "metrics.jsonl").read_text().splitlines():
            rows.append(json.loads(line))
    return rows


class Log:
    """Goes on from `step`, and forgets what an earlier process logged after it.

    Only the first process writes. It does so on the caller's thread, so that a full disk is the
    caller's error.
    """

    def __init__(self, workdir: Path, step: int) -> None:
        self._path = workdir / "metrics.jsonl"
        self._events: Any = None
        if not cluster.is_first():
            return
        kept = [row for row in read_log(workdir) if row["step"] <= step]
        write_text(self._path, "".join(json.dumps(row) + "\n" for row in kept))
        (workdir / "tensorboard").mkdir(exist_ok=True)
        self._events = EventsWriter(str(workdir / "tensorboard" / "events"), f".{step:09}")
        self._write_event(step=step + 1, session_log=SessionLog(status=SessionLog.START))

    def write(self, step: int, values: Mapping[str, float]) -> None:
        if not self._events:
            return
        with self._path.open("a") as file:
            file.write(json.dumps({"step": step, **values}) + "\n")
        scalars = [Summary.Value(tag=tag, simple_value=value) for tag, value in values.items()]
        self._write_event(step=step, summary=Summary(value=scalars))

    def close(self) -> None:
        if self._events:
            self._events.close()

    def _write_event(self, **fields: object) -> None:
        self._events.write_event(Event(wall_time=time.time(), **fields))
        self._events.flush()
