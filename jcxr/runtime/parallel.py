"""Work on many films at once, in order and in bounded memory."""

import collections
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from tqdm import tqdm

from jcxr.runtime import cluster

T = TypeVar("T")
R = TypeVar("R")

_MAX_THREADS = 16


def cores() -> int:
    """How many cores this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def threads() -> int:
    return min(cores(), _MAX_THREADS)


def in_background(function: Callable[[], R]) -> Future[R]:
    pool = ThreadPoolExecutor(1)
    future = pool.submit(function)
    pool.shutdown(wait=False)
    return future


def progress_bar(label: str, unit: str, total: int, *, done: int = 0, brief: bool = False) -> tqdm:
    """Shows the time left: live on a terminal, and seldom enough for a log file elsewhere.

    A `brief` job's bar appears only if the job lasts.
    """
    pause = 0.2 if sys.stderr.isatty() else 10
    return tqdm(
        desc=label,
        unit=unit,
        total=total,
        initial=done,
        disable=not cluster.is_first(),
        leave=False,
        delay=pause if brief else 0,
        mininterval=pause,
        maxinterval=60,
        smoothing=0.1,
    )


def map_films(function: Callable[[T], R], items: Sequence[T], label: str) -> Iterator[R]:
    """`map` on threads, under a progress bar, and never more than a few results ahead."""
    bar = progress_bar(label, "film", len(items), brief=True)
    pool = ThreadPoolExecutor(threads())
    ahead: collections.deque[Future[R]] = collections.deque()
    try:
        for index in range(len(items)):
            window = items[index + len(ahead) : index + 2 * threads()]
            ahead.extend(pool.submit(function, item) for item in window)
            yield ahead.popleft().result()
            bar.update()
    finally:
        pool.shutdown(cancel_futures=True)
        bar.close()


def share_films(function: Callable[[T], R], items: Sequence[T], label: str) -> list[R]:
    """`map_films`, shared out among the processes. Each of them gets all the results."""
    return cluster.interleave(
        cluster.gather(list(map_films(function, cluster.share(items), label)))
    )
