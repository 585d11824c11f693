"""Sums over devices, with the same bits on CPUs however processes divide the devices.

Gloo, which joins processes, adds in another order than one process does. Max pooling and Adam
would turn that rounding into differences of 1e-2 within five steps.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.flatten_util import ravel_pytree

_MAX_GATHERED_VALUES = 2**14


def psum(tree: Any, axis_name: str) -> Any:
    """Sums each array of `tree` over the mapped axis, as `lax.psum` does, but reproducibly."""
    if lax.axis_size(axis_name) <= 2:  # Two values have the same sum in either order.
        return lax.psum(tree, axis_name)
    return _reproducible_sum(tree, axis_name)


def pmean(tree: Any, axis_name: str) -> Any:
    """Averages each array of `tree` over the mapped axis, as `lax.pmean` does, but reproducibly."""
    return jax.tree.map(lambda x: x / lax.axis_size(axis_name), psum(tree, axis_name))


@functools.partial(jax.custom_vjp, nondiff_argnums=(1,))
def _reproducible_sum(tree: Any, axis_name: str) -> Any:
    return lax.platform_dependent(
        tree,
        cpu=functools.partial(_sum_in_device_order, axis_name=axis_name),
        default=functools.partial(lax.psum, axis_name=axis_name),
    )


_reproducible_sum.defvjp(
    fwd=lambda tree, axis_name: (_reproducible_sum(tree, axis_name), None),
    bwd=lambda axis_name, _, grad_output: (_reproducible_sum(grad_output, axis_name),),
)


def _sum_in_device_order(tree: Any, axis_name: str) -> Any:
    """Adds the devices' values one after another, from the first device to the last.

    Every device gathers all of a small tree. Of a large one, each device adds up one slice, so that
    it receives no more than it sends.
    """
    values, unravel = ravel_pytree(tree)
    if values.size <= _MAX_GATHERED_VALUES:
        return unravel(functools.reduce(jnp.add, lax.all_gather(values, axis_name)))
    devices = lax.axis_size(axis_name)
    slices = jnp.pad(values, (0, -values.size % devices)).reshape(devices, -1)
    received = lax.all_to_all(slices, axis_name, split_axis=0, concat_axis=0)
    sums = lax.all_gather(functools.reduce(jnp.add, received), axis_name, tiled=True)
    return unravel(sums[: values.size])
