"""Which devices train, in what precision, and how a batch is dealt out to them."""

from collections.abc import Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jcxr import parallel, runtime

T = TypeVar("T")

AXIS = "batch"
PRECISIONS = ("auto", "float32", "bfloat16")


def choose(films_at_once: int) -> list[jax.Device]:
    """The most devices that can take equal shares of a batch."""

    def most(available: int) -> int:
        return max(n for n in range(1, available + 1) if films_at_once % n == 0)

    runtime.split_cpu(most(parallel.cores()))
    return jax.local_devices()[: most(jax.local_device_count())]


def compute_dtype(precision: str, platform: str) -> Any:
    if precision == "auto":
        return jnp.float32 if platform == "cpu" else jnp.bfloat16
    return jnp.dtype(precision)


def deal(batch: T, *leading: int) -> T:
    """Splits the batch axis into `leading` axes and what remains."""
    return jax.tree.map(lambda x: x.reshape(*leading, -1, *x.shape[1:]), batch)


def replicate(tree: T, devices: Sequence[jax.Device]) -> T:
    """Places a copy of `tree` as a step returns it, so that the step is compiled only once."""
    sharding = NamedSharding(Mesh(np.array(devices), (AXIS,)), PartitionSpec())
    return jax.device_put(jax.tree.map(np.array, tree), sharding)
