"""Chooses the devices that train, and shards batches across them."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jcxr.ops import platforms
from jcxr.runtime import cluster, parallel
from jcxr.runtime.cpu_devices import split_cpu

AXIS = "batch"
PRECISIONS = ("auto", "float32", "bfloat16")


def choose_devices(microbatch_size: int) -> list[jax.Device]:
    """Returns the fewest devices that get shards as small as all the devices would.

    The CPU is first split into a device for each core that it needs, unless JAX has started. With
    several processes, each brings as many devices as the one that has the fewest.

    Args:
        microbatch_size: the number of examples that go through at once, over all processes.
    """
    per_process = math.ceil(microbatch_size / cluster.count())

    def devices_needed(available: int) -> int:
        shard_size = math.ceil(per_process / available)
        return math.ceil(per_process / shard_size)

    split_cpu(devices_needed(parallel.cores()))
    platform = platforms.default_platform()
    if cluster.count() == 1:
        local = jax.local_devices(backend=platform)
        return local[: devices_needed(len(local))]
    by_process = [jax.local_devices(index, platform) for index in range(jax.process_count())]
    fewest = min(map(len, by_process))
    chosen = []
    for devices in by_process:
        chosen += devices[:fewest]
    return chosen


def example_weights(batch_size: int, shard_size: int) -> jax.Array | None:
    """Returns the weights that make a mean over padded shards equal that over the real examples.

    Call it within `DataParallel.pmap`.

    Args:
        batch_size: the number of real examples, over all devices.
        shard_size: the number of rows on each device.

    Returns:
        A weight (shard_size,) for each of this device's rows, which is 0 for padding. None if no
        device has any padding.
    """
    padded_size = shard_size * jax.lax.axis_size(AXIS)
    if padded_size == batch_size:
        return None
    rows = shard_size * jax.lax.axis_index(AXIS) + jnp.arange(shard_size)
    return (rows < batch_size) * (padded_size / batch_size)


class DataParallel:
    """Shards a global batch across the devices of all processes.

    All shards have one size, so a batch that the devices do not divide is padded with copies.

    Attributes:
        devices: those of all processes, in the order in which they take rows.
        batch_size: the number of examples that go through at once, without padding.
        rows: the indices within such a batch that this process must read.
    """

    def __init__(self, devices: Sequence[jax.Device], batch_size: int) -> None:
        self.devices = devices
        self.batch_size = batch_size
        self._mesh = Mesh(np.array(devices), (AXIS,))
        local_devices = self._mesh.local_devices
        self._local_count = len(local_devices)
        self._shard_size = math.ceil(batch_size / len(devices))
        start = list(devices).index(local_devices[0]) * self._shard_size
        stop = min(start + self._local_count * self._shard_size, batch_size)
        # A process that holds only padding still needs an example to copy.
        self.rows = range(start, stop) if start < stop else range(1)
        self._max_over_devices = self.pmap(lambda x: jax.lax.pmax(x, AXIS), in_axes=0)

    def pmap(self, function: Callable[..., Any], **options: Any) -> Any:
        """Maps `function` over the devices, on each of which it must give the same result."""
        return jax.pmap(function, AXIS, out_axes=None, devices=self.devices, **options)

    def shard[T](self, batch: T, microbatches: int) -> T:
        """Pads this process's rows with copies, and splits them among its devices, on the host.

        Args:
            batch: a tree of arrays (microbatches * len(rows), ...).

        Returns:
            The tree with arrays (microbatches, local devices, shard size, ...).
        """
        padded_size = self._local_count * self._shard_size

        def split(x: np.ndarray) -> np.ndarray:
            example_shape = x.shape[1:]
            x = x.reshape(microbatches, len(self.rows), *example_shape)
            if len(self.rows) < padded_size:
                x = x.take(range(padded_size), axis=1, mode="wrap")
            return x.reshape(microbatches, self._local_count, self._shard_size, *example_shape)

        return jax.tree.map(split, batch)

    def to_global[T](self, shards: T) -> T:
        """Joins each process's result of `shard` into the global arrays of a compiled program."""
        if cluster.count() == 1:
            return shards
        sharding = NamedSharding(self._mesh, PartitionSpec(None, AXIS))
        return jax.make_array_from_process_local_data(sharding, shards)

    def replicate[T](self, tree: T, *, locally: bool = False) -> T:
        """Copies `tree` to every device, as a step returns it, or with `locally` to our own."""
        mesh = self._mesh.local_mesh if locally else self._mesh
        sharding = NamedSharding(mesh, PartitionSpec())
        return jax.make_array_from_process_local_data(sharding, jax.tree.map(np.array, tree))

    def any_process(self, condition: Callable[[], bool]) -> Callable[[], bool]:
        """Starts to find out whether `condition` holds in any process.

        The reduction is queued on the devices with the steps, so no process waits for it here.

        Returns:
            A function that gives the answer. With one process, that is `condition` itself.
        """
        if cluster.count() == 1:
            return condition
        result = self._max_over_devices(np.full(self._local_count, condition(), np.int32))
        return lambda: bool(np.asarray(result))
