"""Ways to make one answer of several members' answers, pixel by pixel.

A member's answer is its margin plus a half: its probability, unless classes compete for a pixel.
"""

import itertools
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np

from jcxr.models.network import Variables

# The least of the answers is above a half where all the masks are, and the greatest where any is.
RULES: dict[str, Callable[..., jax.Array]] = {"and": jnp.min, "or": jnp.max, "mean": jnp.mean}
HIDDEN = {"logistic": (), "dense": (32, 16, 8)}
METHODS = (*RULES, *HIDDEN)


def shapes(method: str, members: int, structures: int) -> Variables:
    """Of the weights that `method` must have fitted."""
    if method in RULES:
        return {}
    widths = members * structures, *HIDDEN[method], structures
    pairs = itertools.pairwise(widths)
    return {f"layer_{n}": {"kernel": pair, "bias": pair[1:]} for n, pair in enumerate(pairs)}


def logits(variables: Variables, answers: jax.Array, kept: Sequence[jax.Array] = ()) -> jax.Array:
    """From `answers` (..., members * structures). `kept` multiplies each hidden layer."""
    x = 2 * answers - 1
    for n in range(len(variables)):
        x = jax.nn.relu(x) * (kept[n - 1] if kept else np.float32(1)) if n else x
        x = x @ variables[f"layer_{n}"]["kernel"] + variables[f"layer_{n}"]["bias"]
    return x


def combine(method: str, variables: Variables, answers: jax.Array) -> jax.Array:
    """`answers` (N, members, K, S, S) to probabilities (N, K, S, S)."""
    if method in RULES:
        return RULES[method](answers, 1)
    pixels = jnp.moveaxis(answers.reshape(len(answers), -1, *answers.shape[-2:]), 1, -1)
    return jnp.moveaxis(jax.nn.sigmoid(logits(variables, pixels)), -1, 1)
