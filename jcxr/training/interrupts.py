"""Turns Ctrl-C and SIGTERM into a request to stop, which the loop honours between steps."""

import contextlib
import math
import signal
import threading
import time
from collections.abc import Iterator

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@contextlib.contextmanager
def deferred() -> Iterator[list[int]]:
    """Yields a list that gains the number of each signal received. A later one stops at once."""
    received: list[int] = []
    first = math.inf

    def receive(number: int, _: object) -> None:
        nonlocal first
        if time.monotonic() > first + 1:  # Wrappers such as `timeout` pass one signal on twice.
            raise KeyboardInterrupt
        first = min(first, time.monotonic())
        received.append(number)

    signals = _SIGNALS if threading.current_thread() is threading.main_thread() else ()
    before = {s: signal.signal(s, receive) for s in signals}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
