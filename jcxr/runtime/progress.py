"""Tells whoever is watching how far a job has come. By default nobody is."""

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import NamedTuple


class Workload(NamedTuple):
    """Describes a stretch of work.

    Attributes:
        label: what is being done, such as "Training".
        unit: what `total` and `done` count, such as "step".
        done: how much an earlier launch has done already.
        brief: whether it is often over too soon to be worth showing.
    """

    label: str
    unit: str
    total: int
    done: int = 0
    brief: bool = False


# Is called once for each unit that is done, with any figures to show beside the count.
Advance = Callable[..., None]
Watcher = Callable[[Workload], contextlib.AbstractContextManager[Advance]]

_watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


@contextlib.contextmanager
def watched_by(watcher: Watcher) -> Iterator[None]:
    """Reports the progress of all work within the block to `watcher`."""
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


def track(workload: Workload) -> contextlib.AbstractContextManager[Advance]:
    """Announces `workload`, and gives a function to call as each unit of it is done."""
    watcher = _watcher.get()
    return watcher(workload) if watcher else contextlib.nullcontext(lambda **figures: None)
