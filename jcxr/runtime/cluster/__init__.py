"""Coordinates several processes that do one job.

Each runs the same code, and makes the same calls to `gather` and `on_first` in the same order.
Every function here also works in a process on its own, where it needs no JAX.
"""

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from jcxr.errors import InputError

if TYPE_CHECKING:
    from jcxr.runtime.cluster.process_group import ProcessGroup


_ANNOUNCE_SECONDS = 5
_group: "ProcessGroup | None" = None


class Failure(NamedTuple):
    """Holds the message and the exit status that a failing process sends to the others."""

    message: str
    status: int


class PeerFailed(Exception):
    """Says that another process has failed, with its message and exit status as `args`."""


def is_configured() -> bool:
    """Returns whether the environment names a coordinator to join."""
    return bool(os.environ.get("JCXR_COORDINATOR"))


@contextlib.contextmanager
def joined() -> Iterator[None]:
    """Joins the processes that the environment names, if any, and waits for them at the end.

    A process can join only once, on its main thread, and before it first uses JAX.
    """
    global _group
    if not is_configured():
        yield
        return
    # It imports JAX, which many commands do not need.
    from jcxr.runtime.cluster.process_group import ProcessGroup

    _group = ProcessGroup.from_environment()
    with _group.reporting_lost_contact():
        yield
        gather(None)


def count() -> int:
    """Returns the number of processes in the job."""
    return _group.count if _group else 1


def is_first() -> bool:
    """Returns whether this is process 0, which alone writes results and prints messages."""
    return not _group or _group.index == 0


def shard[T](items: Sequence[T]) -> Sequence[T]:
    """Returns this process's shard of `items`: every n-th one, with n processes."""
    return items[_group.index :: _group.count] if _group else items


def interleave[T](shards: Sequence[Sequence[T]]) -> list[T]:
    """Merges the shards of all processes, as `shard` made them, back into their first order."""
    merged = []
    for index in range(sum(map(len, shards))):
        position, process = divmod(index, len(shards))
        merged.append(shards[process][position])
    return merged


def gather[T](value: T) -> list[T]:
    """Returns every process's `value` in the order of their indices, once all have given one.

    `gather(None)` is a barrier. See `messages.encode` for what a value may hold.

    Raises:
        Failed: if another process has announced a failure in place of a value.
    """
    if not _group:
        return [value]
    values = _group.all_gather(value)
    for index, each in enumerate(values):
        if isinstance(each, Failure):
            _group.all_know_of_failure = True
            raise PeerFailed(f"In process {index}: {each.message}", each.status)
    return values


def on_first[T](function: Callable[..., T], *args: Any) -> T:
    """Calls `function` in the first process alone, and returns its result in all of them."""
    result: Any = function(*args) if is_first() else None
    return gather(result)[0]


def require_same(what: str, value: object) -> None:
    """Raises `InputError` unless all processes have an equal `value`, which `what` names."""
    values = gather(value)
    for index, each in enumerate(values):
        if each != values[0]:
            raise InputError(f"Process {index} has other {what} than process 0. Give all the same.")


def announce(failure: Failure) -> bool:
    """Tells the other processes of a failure, and returns whether all of them know of it."""
    return not _group or _group.announce_failure(failure, _ANNOUNCE_SECONDS)


def exit_after_failure(status: int) -> None:
    """Ends a process of a cluster at once, after `announce`. One that is alone goes on.

    At a normal exit, Python would first wait for a step that is still compiling, and JAX would
    abort every process if another took much longer over that, or had not heard of the failure.
    """
    if _group:
        _group.shut_down()
        os._exit(status)
