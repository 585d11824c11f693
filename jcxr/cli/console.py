"""Shows a job's log messages and progress bars on the terminal while it runs."""

import contextlib
import functools
import logging
import sys
import threading
import warnings
from collections.abc import Iterator
from typing import Any, TextIO

from jcxr.runtime import cluster, progress

_NOISY_LOGGERS = ("absl", "pydicom", "highdicom", "PIL", "nibabel")


class _AboveBars(logging.StreamHandler[TextIO]):
    """Writes messages to standard error, and then draws any progress bar again below them."""

    def emit(self, record: logging.LogRecord) -> None:
        with _tqdm().external_write_mode(self.stream):
            super().emit(record)


@functools.cache
def _tqdm() -> Any:
    from tqdm import tqdm  # `--help` need not wait for it.

    tqdm.set_lock(threading.RLock())  # Its own lock would start a second Python process.
    return tqdm


@contextlib.contextmanager
def showing_messages() -> Iterator[None]:
    """Shows jcxr's own messages, above any progress bar, and hides those of libraries.

    Libraries log and warn of failures that they also raise, and decoders quote DICOM headers.
    """
    logger = logging.getLogger("jcxr")
    before = logger.level, logger.propagate, logger.handlers
    logger.setLevel(logging.INFO if cluster.is_first() else logging.ERROR)
    logger.propagate = False
    logger.handlers = [_AboveBars()]
    for name in _NOISY_LOGGERS:
        logging.getLogger(name).setLevel(logging.CRITICAL)
    try:
        with progress.watched_by(_bar), warnings.catch_warnings():
            modules = "pydicom|highdicom|PIL|matplotlib|jcxr.reporting"
            warnings.filterwarnings("ignore", module=modules)
            yield
    finally:
        level, logger.propagate, logger.handlers = before
        logger.setLevel(level)


@contextlib.contextmanager
def _bar(workload: progress.Workload) -> Iterator[progress.Advance]:
    """Shows the time left: live on a terminal, and seldom enough for a log file elsewhere."""
    seconds = 0.2 if sys.stderr.isatty() else 10
    bar = _tqdm()(
        desc=workload.label,
        unit=workload.unit,
        total=workload.total,
        initial=workload.done,
        disable=not cluster.is_first(),
        leave=False,
        delay=seconds if workload.brief else 0,
        mininterval=seconds,
        maxinterval=60,
        smoothing=0.1,
    )

    def advance(**figures: float) -> None:
        if figures:
            bar.set_postfix({name: f"{x:.4f}" for name, x in figures.items()}, refresh=False)
        bar.update()

    with bar:
        yield advance
