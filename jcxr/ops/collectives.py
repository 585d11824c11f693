"""Sums over devices. On CPUs they come out the same however processes divide the devices.

Gloo, which joins processes, adds in another order than one process does. Max pooling and Adam
would turn that rounding into differences of 1e-2 within five steps.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.flatten_util import ravel_pytree

_FEW = 2**14


def total(tree: Any, axis_name: str) -> Any:
    few = lax.axis_size(axis_name) <= 2  # Two values have one sum in either order.
    return lax.psum(tree, axis_name) if few else _of_many(tree, axis_name)


@functools.partial(jax.custom_vjp, nondiff_argnums=(1,))
def _of_many(tree: Any, axis_name: str) -> Any:
    return lax.platform_dependent(
        tree,
        cpu=functools.partial(_in_order, axis_name=axis_name),
        default=functools.partial(lax.psum, axis_name=axis_name),
    )


_of_many.defvjp(lambda x, name: (_of_many(x, name), None), lambda name, _, g: (_of_many(g, name),))


def mean(tree: Any, axis_name: str) -> Any:
    return jax.tree.map(lambda x: x / lax.axis_size(axis_name), total(tree, axis_name))


def _in_order(tree: Any, axis_name: str) -> Any:
    """Of many values, each device adds up one slice, so that it receives no more than it sends."""
    (x, unravel), count = ravel_pytree(tree), lax.axis_size(axis_name)
    if x.size <= _FEW:
        return unravel(functools.reduce(jnp.add, lax.all_gather(x, axis_name)))
    slices = lax.all_to_all(jnp.pad(x, (0, -x.size % count)).reshape(count, -1), axis_name, 0, 0)
    sums = lax.all_gather(functools.reduce(jnp.add, slices), axis_name, tiled=True)
    return unravel(sums[: x.size])
