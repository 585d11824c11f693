"""Joins the processes of a job through JAX's distributed runtime, and passes values among them."""

import contextlib
import os
import signal
from collections.abc import Iterator
from typing import Any

import jax

from jcxr.errors import InputError, JcxrError
from jcxr.runtime.cluster import jax_internals, messages

_HEARTBEAT_TIMEOUT_SECONDS = 30
_JOIN_SECONDS = 300
_MAX_JOIN_SECONDS = 3600  # JAX's coordinator itself waits no longer.
_LOOPBACK = ("127.0.0.1", "localhost")
# A slow process is waited for. A dead one is noticed by its missing heartbeat.
_UNLIMITED_SECONDS = 20 * 24 * 3600


class ProcessGroup:
    """Connects this process to the others, once `jax.distributed.initialize` has returned.

    Attributes:
        index: this process's index, from 0.
        count: the number of processes.
        all_know_of_failure: whether every process has heard that the job has failed.
    """

    def __init__(self) -> None:
        self._store = jax_internals.KeyValueStore()
        self.index = self._store.process_index
        self.count = self._store.process_count
        self.all_know_of_failure = False
        self._has_lost_contact = False
        self._round = 0

    @classmethod
    def from_environment(cls) -> "ProcessGroup":
        """Joins the coordinator that `JCXR_COORDINATOR` names, and waits for the other processes.

        No cluster is detected, and no metadata server is asked, unless the coordinator is `tpu`.

        Raises:
            InputError: if a `JCXR_` variable is malformed.
        """
        address = os.environ["JCXR_COORDINATOR"]
        options: dict[str, Any]
        if address == "tpu":
            options = {"cluster_detection_method": "gcetpu"}
        else:
            options = _explicit_options(address)
        join_seconds = _join_seconds()
        jax.config.update("jax_enable_preemption_service", False)  # It would swallow SIGTERM.
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # Python cannot interrupt a wait for others.
        jax.distributed.initialize(
            initialization_timeout=join_seconds,
            heartbeat_timeout_seconds=_HEARTBEAT_TIMEOUT_SECONDS,
            shutdown_timeout_seconds=_HEARTBEAT_TIMEOUT_SECONDS,
            **options,
        )
        if bind_address := options.get("coordinator_bind_address"):
            host, _, _ = bind_address.rpartition(":")
            jax_internals.bind_cpu_collectives(host)
        return cls()

    def all_gather(self, value: object, timeout_seconds: int = _UNLIMITED_SECONDS) -> list[Any]:
        """Sends `value` to the other processes, and returns those of all, in order of index.

        Raises:
            jax.errors.JaxRuntimeError: if a process sends none within `timeout_seconds`.
        """
        self._round += 1
        self._store.set(_key(self._round, self.index), messages.encode(value))
        values = []
        for index in range(self.count):
            if index == self.index:
                values.append(value)
            else:
                message = self._store.wait_for(_key(self._round, index), timeout_seconds)
                values.append(messages.decode(message))
        # All have reached this round, so all have read the one before.
        self._store.delete(_key(self._round - 1, self.index))
        return values

    def announce_failure(self, failure: object, timeout_seconds: int) -> bool:
        """Sends `failure` as this process's next value, and returns whether all know of one."""
        if not self.all_know_of_failure and not self._has_lost_contact:
            with contextlib.suppress(jax.errors.JaxRuntimeError):
                self.all_gather(failure, timeout_seconds)
                self.all_know_of_failure = True
        return self.all_know_of_failure

    def shut_down(self) -> None:
        """Leaves the coordinator together with the other processes, if all know of a failure."""
        if self.all_know_of_failure:
            jax.distributed.shutdown()

    @contextlib.contextmanager
    def reporting_lost_contact(self) -> Iterator[None]:
        """Turns an error from Gloo into a `JcxrError` which says that a process is gone.

        On CPUs a dead process breaks the step at once, before its heartbeat is missed.
        """
        try:
            yield
        except (jax.errors.JaxRuntimeError, ValueError) as error:
            if "gloo" not in str(error).lower():
                raise
            self._has_lost_contact = True
            raise JcxrError(
                f"Process {self.index} lost contact with another. The last checkpoint stays. "
                "Launch the same command to resume."
            ) from None


def _key(round_number: int, process_index: int) -> str:
    return f"jcxr/{round_number}/{process_index}"


def _join_seconds() -> int:
    """Reads from the environment how long a process waits for the others to start."""
    seconds = os.environ.get("JCXR_JOIN_SECONDS") or str(_JOIN_SECONDS)
    if not (seconds.isdecimal() and 0 < int(seconds) <= _MAX_JOIN_SECONDS):
        raise InputError(
            f"JCXR_JOIN_SECONDS is {seconds!r}. Set it to a number from 1 to {_MAX_JOIN_SECONDS}."
        )
    return int(seconds)


def _explicit_options(address: str) -> dict[str, Any]:
    """Returns the options of `jax.distributed.initialize` for a coordinator at `HOST:PORT`."""
    host, _, port = address.rpartition(":")
    count = os.environ.get("JCXR_PROCESSES", "")
    index = os.environ.get("JCXR_PROCESS", "")
    are_numbers = port.isdecimal() and count.isdecimal() and index.isdecimal()
    if not (host and are_numbers and int(index) < int(count)):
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
