"""Works on many films at once, in order and in bounded memory."""

import collections
import contextlib
import os
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from jcxr.runtime import cluster
from jcxr.runtime.progress import Workload, track

_MAX_THREADS = 16


def cores() -> int:
    """Counts the cores that this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def threads() -> int:
    """Returns how many films to work on at once."""
    return min(cores(), _MAX_THREADS)


def in_background[R](function: Callable[[], R]) -> Future[R]:
    """Starts `function` on a thread of its own, and returns without waiting for it."""
    pool = ThreadPoolExecutor(1)
    future = pool.submit(function)
    pool.shutdown(wait=False)
    return future


def map_in_order[T, R](function: Callable[[T], R], items: Iterable[T]) -> Generator[R, None, None]:
    """Maps `function` over `items` on threads, never more than a few results ahead of the caller.

    An error from `function`, or from iterating `items`, is raised in its turn.
    """
    pool = ThreadPoolExecutor(threads())
    pending: collections.deque[Future[R]] = collections.deque()

    def submitted() -> Iterator[Future[R]]:
        try:
            for item in items:
                yield pool.submit(function, item)
        except Exception as error:  # It waits behind the results before it.
            failed = Future[R]()
            failed.set_exception(error)
            yield failed

    try:
        for future in submitted():
            pending.append(future)
            if len(pending) == 2 * threads():
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def map_films[T, R](function: Callable[[T], R], items: Sequence[T], label: str) -> Iterator[R]:
    """Maps as `map_in_order` does, and reports its progress under `label`."""
    with (
        track(Workload(label, "film", len(items), brief=True)) as advance,
        contextlib.closing(map_in_order(function, items)) as results,
    ):
        for result in results:
            yield result
            advance()


def share_films[T, R](function: Callable[[T], R], items: Sequence[T], label: str) -> list[R]:
    """Maps as `map_films` does, split among the processes. Each of them gets all the results."""
    own = list(map_films(function, cluster.shard(items), label))
    return cluster.interleave(cluster.gather(own))
