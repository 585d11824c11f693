"""Several processes that do one job. For a process on its own, all of this is trivial.

Each runs the same code, and makes the same calls to `gather` and `on_first` in the same order.
"""

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from jcxr.errors import InputError

if TYPE_CHECKING:
    from jcxr.runtime.cluster.team import Team

T = TypeVar("T")

_LAST_WORD_SECONDS = 5
_team: "Team | None" = None


class Failure(NamedTuple):
    message: str
    status: int


class Failed(Exception):
    """Another process has failed, and this one is to end as it did."""


def is_wanted() -> bool:
    return bool(os.environ.get("JCXR_COORDINATOR"))


@contextlib.contextmanager
def joined() -> Iterator[None]:
    """Joins the processes that the environment names, if any, and waits for them at the end."""
    global _team
    if not is_wanted():
        yield
        return
    from jcxr.runtime.cluster.team import Team  # It needs JAX, which many commands do not.

    _team = Team.from_environment()
    with _team.watching():
        yield
        gather(None)


def count() -> int:
    return _team.count if _team else 1


def is_first() -> bool:
    """The first process alone writes the results and speaks to the user."""
    return not _team or _team.index == 0


def share(items: Sequence[T]) -> Sequence[T]:
    """This process's items. `interleave` puts all the shares back in order."""
    return items[_team.index :: _team.count] if _team else items


def interleave(shares: Sequence[Sequence[T]]) -> list[T]:
    return [shares[i % len(shares)][i // len(shares)] for i in range(sum(map(len, shares)))]


def gather(value: T) -> list[T]:
    """Every process's `value`, once all have given one. See `messages` for what it may hold."""
    if not _team:
        return [value]
    values = _team.exchange(value)
    for index, each in enumerate(values):
        if isinstance(each, Failure):
            _team.is_over = True
            raise Failed(f"In process {index}: {each.message}", each.status)
    return values


def on_first(function: Callable[..., T], *args: Any) -> T:
    """Calls `function` in the first process alone, and gives its result to all."""
    result: Any = function(*args) if is_first() else None
    return gather(result)[0]


def require_same(what: str, value: object) -> None:
    values = gather(value)
    if odd := [index for index, each in enumerate(values) if each != values[0]]:
        raise InputError(f"Process {odd[0]} has other {what} than process 0. Give all the same.")


def announce(failure: Failure) -> bool:
    """Passes on `failure`. If not all hear of it, they cannot part in an orderly way."""
    return not _team or _team.part(failure, _LAST_WORD_SECONDS)
