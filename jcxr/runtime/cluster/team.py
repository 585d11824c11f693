"""The processes of a job, joined by JAX's distributed runtime."""

import contextlib
import functools
import os
import signal
from collections.abc import Iterator
from typing import Any

import jax
import jax.extend.backend
from jax._src import distributed, xla_bridge  # JAX has no public name for its key-value store.
from jaxlib import _jax

from jcxr.errors import InputError, JcxrError
from jcxr.runtime.cluster import messages

SILENCE_SECONDS = 30
_JOIN_SECONDS = 300
_MAX_JOIN_SECONDS = 3600  # JAX's coordinator itself waits no longer.
_LOOPBACK = ("127.0.0.1", "localhost")
_FOR_EVER = 20 * 24 * 3600  # A process that is slow is waited for. One that is dead falls silent.


class Team:
    def __init__(self) -> None:
        state: Any = distributed.global_state
        self.index, self.count, self._store = state.process_id, state.num_processes, state.client
        self.is_over = self._is_broken = False
        self._round = 0

    @classmethod
    def from_environment(cls) -> "Team":
        """Nothing is detected, and no metadata server is asked, unless the coordinator is `tpu`."""
        address = os.environ["JCXR_COORDINATOR"]
        options = {"cluster_detection_method": "gcetpu"} if address == "tpu" else _given(address)
        join_seconds = _join_seconds()
        jax.config.update("jax_enable_preemption_service", False)  # It would swallow SIGTERM.
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # Python cannot interrupt a wait for others.
        jax.distributed.initialize(
            initialization_timeout=join_seconds,
            heartbeat_timeout_seconds=SILENCE_SECONDS,
            shutdown_timeout_seconds=SILENCE_SECONDS,
            **options,
        )
        team = cls()
        if bound := options.get("coordinator_bind_address"):
            team._keep_arrays_on(bound.rpartition(":")[0])
        return team

    def exchange(self, value: object, seconds: int = _FOR_EVER) -> list[Any]:
        def key(round_: int, index: int) -> str:
            return f"jcxr/{round_}/{index}"

        self._round += 1
        self._store.key_value_set_bytes(key(self._round, self.index), messages.encode(value))
        fetch = self._store.blocking_key_value_get_bytes
        values = [
            value
            if i == self.index
            else messages.decode(fetch(key(self._round, i), 1000 * seconds))
            for i in range(self.count)
        ]
        self._store.key_value_delete(key(self._round - 1, self.index))  # All have read that one.
        return values

    def part(self, last_word: object, seconds: int) -> bool:
        """Whether all know that the job is over."""
        if not self.is_over and not self._is_broken:
            with contextlib.suppress(jax.errors.JaxRuntimeError):
                self.exchange(last_word, seconds)
                self.is_over = True
        return self.is_over

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """On CPUs a dead process breaks the step at once, before the runtime notes its silence."""
        try:
            yield
        except (jax.errors.JaxRuntimeError, ValueError) as error:
            if "gloo" not in str(error).lower():
                raise
            self._is_broken = True
            raise JcxrError(
                f"Process {self.index} lost contact with another. The last checkpoint stays. "
                "Launch the same command to resume."
            ) from None

    def _keep_arrays_on(self, host: str) -> None:
        """Or the CPU's collectives would listen on the address of this machine's name."""
        collectives = _jax.make_gloo_tcp_collectives(self._store, hostname=host)
        client = functools.partial(xla_bridge.make_cpu_client, collectives)
        jax.extend.backend.register_backend_factory("cpu", client, priority=0, fail_quietly=False)


def _join_seconds() -> int:
    """Reads from the environment how long a process waits for the others to start."""
    seconds = os.environ.get("JCXR_JOIN_SECONDS") or str(_JOIN_SECONDS)
    if not (seconds.isdecimal() and 0 < int(seconds) <= _MAX_JOIN_SECONDS):
        raise InputError(
            f"JCXR_JOIN_SECONDS is {seconds!r}. Set it to a number from 1 to {_MAX_JOIN_SECONDS}."
        )
    return int(seconds)


def _given(address: str) -> dict[str, Any]:
    host, _, port = address.rpartition(":")
    count, index = (os.environ.get(name, "") for name in ("JCXR_PROCESSES", "JCXR_PROCESS"))
    if not (host and all(map(str.isdecimal, (port, count, index))) and int(index) < int(count)):
        raise InputError(
            f"JCXR_COORDINATOR is {address!r}, JCXR_PROCESSES {count!r} and JCXR_PROCESS "
            f"{index!r}. Set them to HOST:PORT, a number, and an index from 0 that is below it."
        )
    return {
        "coordinator_address": address,
        "num_processes": int(count),
        "process_id": int(index),
        "cluster_detection_method": "deactivate",
        "coordinator_bind_address": f"127.0.0.1:{port}" if host in _LOOPBACK else None,
    }
