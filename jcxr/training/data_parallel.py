"""Which devices train, in what precision, and how a batch is dealt out to them."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jcxr.runtime import cluster, parallel
from jcxr.runtime.cpu_devices import split_cpu

T = TypeVar("T")

AXIS = "batch"
PRECISIONS = ("auto", "float32", "bfloat16")


def choose(films_at_once: int) -> list[jax.Device]:
    """The fewest devices that give each as small a share of a batch as all of them would.

    Of several processes, each brings as many as the one that has the fewest.
    """
    films = math.ceil(films_at_once / cluster.count())

    def enough(available: int) -> int:
        return math.ceil(films / math.ceil(films / available))

    split_cpu(enough(parallel.cores()))
    if cluster.count() == 1:
        return jax.local_devices()[: enough(jax.local_device_count())]
    each = [jax.local_devices(index) for index in range(jax.process_count())]
    return [device for some in each for device in some[: min(map(len, each))]]


def compute_dtype(precision: str, platform: str) -> Any:
    if precision == "auto":
        return jnp.float32 if platform == "cpu" else jnp.bfloat16
    return jnp.dtype(precision)


def film_weights(films: int, here: int) -> jax.Array | None:
    """What a mean over a dealt part must weigh this device's films by, if some are copies."""
    dealt = here * jax.lax.axis_size(AXIS)
    if dealt == films:
        return None
    return (here * jax.lax.axis_index(AXIS) + jnp.arange(here) < films) * (dealt / films)


class DataParallel:
    """The devices of all the processes, and the places at them of a batch of `films`.

    Attributes:
        rows: the films of a batch that this process must read.
    """

    def __init__(self, devices: Sequence[jax.Device], films: int) -> None:
        self.devices, self.films = devices, films
        self._mesh = Mesh(np.array(devices), (AXIS,))
        local = self._mesh.local_devices
        self._shape = len(local), math.ceil(films / len(devices))
        first = list(devices).index(local[0]) * self._shape[1]
        # A process whose places are all spare still needs a film to copy.
        self.rows = range(films)[first : first + math.prod(self._shape)] or range(1)
        self._any = self.pmap(lambda wish: jax.lax.pmax(wish, AXIS), in_axes=0)

    def pmap(self, function: Callable[..., Any], **options: Any) -> Any:
        """`function` is to give the same result on every device."""
        return jax.pmap(function, AXIS, out_axes=None, devices=self.devices, **options)

    def deal(self, batch: T, parts: int) -> T:
        """Splits `rows` of each part into (parts, local devices, N). Copies fill spare places."""

        def split(x: np.ndarray) -> np.ndarray:
            x = x.reshape(parts, len(self.rows), *x.shape[1:])
            if len(self.rows) < (places := math.prod(self._shape)):
                x = x.take(range(places), axis=1, mode="wrap")
            return x.reshape(parts, *self._shape, *x.shape[2:])

        return jax.tree.map(split, batch)

    def join(self, dealt: T) -> T:
        """What all the processes have dealt, as one batch for a compiled program."""
        if cluster.count() == 1:
            return dealt
        sharding = NamedSharding(self._mesh, PartitionSpec(None, AXIS))
        return jax.make_array_from_process_local_data(sharding, dealt)

    def replicate(self, tree: T, *, locally: bool = False) -> T:
        """Places a copy of `tree` on every device, as a step returns it, or on this process's."""
        sharding = NamedSharding(self._mesh.local_mesh if locally else self._mesh, PartitionSpec())
        return jax.make_array_from_process_local_data(sharding, jax.tree.map(np.array, tree))

    def vote(self, wish: Callable[[], bool]) -> Callable[[], bool]:
        """Whether any process has `wish`. Votes travel with the steps, so that none waits."""
        if cluster.count() == 1:
            return wish
        result = self._any(np.full(self._shape[0], wish(), np.int32))
        return lambda: bool(np.asarray(result))
