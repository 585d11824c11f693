"""Shows a job's log messages and progress bars on the terminal while it runs."""

import contextlib
import logging
import sys
import warnings
from collections.abc import Iterator

from jcxr.runtime import cluster, progress

_NOISY_LOGGERS = ("absl", "pydicom", "highdicom", "PIL", "nibabel")


@contextlib.contextmanager
def showing_messages() -> Iterator[None]:
    """Shows jcxr's own messages, above any progress bar, and hides those of libraries.

    Libraries log and warn of failures that they also raise, and decoders quote DICOM headers.
    """
    from tqdm.contrib.logging import logging_redirect_tqdm  # `--help` need not wait for it.

    logger = logging.getLogger("jcxr")
    before = logger.level, logger.propagate, logger.handlers
    logger.setLevel(logging.INFO if cluster.is_first() else logging.ERROR)
    logger.propagate = False
    logger.handlers = [logging.StreamHandler()]
    for name in _NOISY_LOGGERS:
        logging.getLogger(name).setLevel(logging.CRITICAL)
    try:
        with logging_redirect_tqdm([logger]), progress.watched_by(_bar), warnings.catch_warnings():
            modules = "pydicom|highdicom|PIL|matplotlib|jcxr.reporting"
            warnings.filterwarnings("ignore", module=modules)
            yield
    finally:
        level, logger.propagate, logger.handlers = before
        logger.setLevel(level)


@contextlib.contextmanager
def _bar(workload: progress.Workload) -> Iterator[progress.Advance]:
    """Shows the time left: live on a terminal, and seldom enough for a log file elsewhere."""
    from tqdm import tqdm

    seconds = 0.2 if sys.stderr.isatty() else 10
    bar = tqdm(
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
