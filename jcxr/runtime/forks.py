"""Lets a forked process, such as a DataLoader's worker, use JAX.

A fork copies none of JAX's threads, so in the child any computation would wait for them for ever.
The child therefore starts a fresh Python process, and has that do the work.
"""

import os
import pickle
import sys
import threading
from collections.abc import Callable
from typing import Any

_SERVE = "from jcxr.runtime.forks import serve; serve()"

_forked_from_jax = False


def watch_for_forks() -> None:
    """Makes each later fork of this process note whether JAX may have been running."""

    def note() -> None:
        global _forked_from_jax
        _forked_from_jax = "jax" in sys.modules

    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=note)


def is_forked_from_jax() -> bool:
    """Says whether this process is a fork of one that had imported JAX."""
    return _forked_from_jax


class FreshProcess:
    """Calls one function in a new Python process, which starts on first use and ends with this."""

    def __init__(self) -> None:
        self._process: Any = None
        self._owner = 0
        self._lock = threading.Lock()

    def call(self, function: Callable[[Any], Any], argument: Any) -> Any:
        """Returns `function(argument)`, or raises as it does. `function` is sent only once."""
        with self._lock:
            if self._owner != os.getpid():
                self._start()
                _send(function, self._process.stdin)
            self._owner = 0  # If this call breaks off, its answer must not go to the next one.
            _send(argument, self._process.stdin)
            result, error = pickle.load(self._process.stdout)
            self._owner = os.getpid()
        if error:
            raise error
        return result

    def _start(self) -> None:
        import subprocess  # `import jcxr` need not wait for it.

        self._process = subprocess.Popen(
            [sys.executable, "-c", _SERVE],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            start_new_session=True,  # Ctrl-C is for the caller to handle.
        )


def serve() -> None:
    """Answers the calls of a `FreshProcess`, until its caller has gone."""
    requests = sys.stdin.buffer
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever the function prints must not mix with the answers.
    function = pickle.load(requests)
    answer: tuple[Any, Exception | None]
    while requests.peek(1):  # type: ignore[union-attr]
        try:
            answer = function(pickle.load(requests)), None
        except Exception as error:  # The caller raises it.
            answer = None, error
        _send(answer, answers)


def _send(value: object, pipe: Any) -> None:
    pickle.dump(value, pipe)
    pipe.flush()
