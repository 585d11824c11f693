"""Holds all of jcxr's uses of private JAX names, which any release of JAX may change.

Two things have no public equivalent:

- The coordinator's key-value store (`jax._src.distributed`). `multihost_utils` exchanges values
  through collectives on the devices instead. On CPUs those fail if a process is 30 s late to
  set one up, and another may well read or write for longer. They also take no timeout, which a
  failing process needs in order to announce its error and leave.
- The address on which Gloo, which runs the CPU's collectives, listens (`jaxlib._jax` and
  `jax._src.xla_bridge`). JAX has no option for it, and uses the address of the machine's name even
  when the coordinator is on loopback.
"""

import functools
from typing import Any

import jax.extend.backend
from jax._src import distributed, xla_bridge
from jaxlib import _jax


class KeyValueStore:
    """Keeps bytes by key on the coordinator that `jax.distributed.initialize` has joined.

    Attributes:
        process_index: this process's index, from 0. `jax.process_index` would start the backends,
            which must wait until their options are set.
        process_count: the number of processes.
    """

    def __init__(self) -> None:
        state: Any = distributed.global_state
        self.process_index: int = state.process_id
        self.process_count: int = state.num_processes
        self._client = state.client

    def set(self, key: str, value: bytes) -> None:
        """Stores `value` under a key that is not in use."""
        self._client.key_value_set_bytes(key, value)

    def wait_for(self, key: str, timeout_seconds: int) -> bytes:
        """Returns the value of `key` once it is set, or raises `JaxRuntimeError` at the timeout."""
        return self._client.blocking_key_value_get_bytes(key, 1000 * timeout_seconds)

    def delete(self, key: str) -> None:
        """Deletes `key`, if it is set."""
        self._client.key_value_delete(key)


def bind_cpu_collectives(host: str) -> None:
    """Makes the CPU's collectives listen on `host` alone, if the backends have not started."""
    client: Any = distributed.global_state.client
    collectives = _jax.make_gloo_tcp_collectives(client, hostname=host)
    factory = functools.partial(xla_bridge.make_cpu_client, collectives)
    jax.extend.backend.register_backend_factory("cpu", factory, priority=0, fail_quietly=False)
