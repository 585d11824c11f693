"""Turns Ctrl-C and SIGTERM into a request to stop, which the loop honours between steps."""

import contextlib
import signal
import threading
from collections.abc import Iterator

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@contextlib.contextmanager
def deferred() -> Iterator[list[int]]:
    """Yields a list that gains the number of each signal received."""
    received: list[int] = []
    signals = _SIGNALS if threading.current_thread() is threading.main_thread() else ()
    before = {s: signal.signal(s, lambda number, _: received.append(number)) for s in signals}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
