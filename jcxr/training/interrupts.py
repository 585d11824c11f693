"""Turns Ctrl-C and SIGTERM into a request to stop, which the loop honours between steps."""

import contextlib
import math
import signal
import threading
import time
from collections.abc import Iterator

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_ECHO_SECONDS = 1  # Wrappers such as `timeout` pass one signal on twice.


@contextlib.contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Records SIGINT and SIGTERM in place of acting on them, and then restores their handlers.

    A further signal, more than a second after the first, raises `KeyboardInterrupt` at once. Off
    the main thread this does nothing, since Python delivers no signals there.

    Yields:
        A list that gains the number of each signal received.
    """
    received: list[int] = []
    first_received_at = math.inf

    def receive(number: int, _: object) -> None:
        nonlocal first_received_at
        now = time.monotonic()
        if now > first_received_at + _ECHO_SECONDS:
            raise KeyboardInterrupt
        first_received_at = min(first_received_at, now)
        received.append(number)

    with contextlib.ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            for number in _SIGNALS:
                # None is a handler from outside Python, which could not be put back.
                if signal.getsignal(number) is not None:
                    previous = signal.signal(number, receive)
                    restore.callback(signal.signal, number, previous)
        yield received
