"""Which devices train, in what precision, and how a batch is dealt out to them."""

import math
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
    """The fewest devices that give each as small a share of a batch as all of them would."""

    def enough(available: int) -> int:
        return math.ceil(films_at_once / math.ceil(films_at_once / available))

    runtime.split_cpu(enough(parallel.cores()))
    return jax.local_devices()[: enough(jax.local_device_count())]


def compute_dtype(precision: str, platform: str) -> Any:
    if precision == "auto":
        return jnp.float32 if platform == "cpu" else jnp.bfloat16
    return jnp.dtype(precision)


def deal(batch: T, parts: int, devices: int) -> T:
    """Splits the batch axis into (parts, devices, N). Copies fill a part that does not divide."""

    def split(x: np.ndarray) -> np.ndarray:
        x = x.reshape(parts, -1, *x.shape[1:])
        if spare := -x.shape[1] % devices:
            x = x.take(range(x.shape[1] + spare), axis=1, mode="wrap")
        return x.reshape(parts, devices, -1, *x.shape[2:])

    return jax.tree.map(split, batch)


def film_weights(films: int, here: int) -> jax.Array | None:
    """What a mean over a dealt part must weigh this device's films by, if some are copies."""
    dealt = here * jax.lax.axis_size(AXIS)
    if dealt == films:
        return None
    return (here * jax.lax.axis_index(AXIS) + jnp.arange(here) < films) * (dealt / films)


def replicate(tree: T, devices: Sequence[jax.Device]) -> T:
    """Places a copy of `tree` as a step returns it, so that the step is compiled only once."""
    sharding = NamedSharding(Mesh(np.array(devices), (AXIS,)), PartitionSpec())
    return jax.device_put(jax.tree.map(np.array, tree), sharding)
