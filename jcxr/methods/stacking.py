"""Combines the answers of an ensemble's members, pixel by pixel.

A method is a fixed rule, or a small network that is fitted to the answers, which is known as
stacking (Wolpert, 1992). A member's answer is its margin plus a half. That is its probability,
unless classes compete for the pixel in a softmax, and it is above a half inside the member's mask.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from jcxr.models.outputs import Variables

# The least of the answers is above a half where all the masks are, and the greatest where any is.
RULES: dict[str, Callable[..., jax.Array]] = {"and": jnp.min, "or": jnp.max, "mean": jnp.mean}
# The widths of the hidden layers, for each method that is fitted.
HIDDEN = {"logistic": (), "dense": (32, 16, 8)}
METHODS = (*RULES, *HIDDEN)

_DROPOUT_RATE = 0.1
_PIXELS_PER_DROPOUT_MASK = 64


class StackingNetwork(nn.Module):
    """Maps a pixel's answers (..., members * K) to its logits (..., K), with dense layers.

    Training passes `dropout_rngs`, a key for each hidden layer. Each group of 64 pixels then
    shares a dropout mask, since drawing one for each pixel is slow. Their count must divide by 64.

    Attributes:
        hidden: the widths of the hidden layers. With none, it is logistic regression.
        outputs: K, the number of structures.
    """

    hidden: tuple[int, ...]
    outputs: int

    @nn.compact
    def __call__(self, answers: jax.Array, dropout_rngs: Sequence[jax.Array] = ()) -> jax.Array:
        """Returns the logits, with dropout if there are `dropout_rngs`."""
        x = 2 * answers - 1
        for index, width in enumerate(self.hidden):
            x = nn.relu(nn.Dense(width, name=f"layer_{index}")(x))
            if dropout_rngs:
                dropout = nn.Dropout(_DROPOUT_RATE, broadcast_dims=(1,), deterministic=False)
                groups = x.reshape(-1, _PIXELS_PER_DROPOUT_MASK, width)
                x = dropout(groups, rng=dropout_rngs[index]).reshape(x.shape)
        return nn.Dense(self.outputs, name=f"layer_{len(self.hidden)}")(x)


def shapes(method: str, members: int, structures: int) -> Variables:
    """Returns the shapes of a method's weights, as {"layer_N": {"kernel": ..., "bias": ...}}.

    `members` and `structures` are counts. One of `RULES` has no weights.
    """
    if method in RULES:
        return {}
    widths = members * structures, *HIDDEN[method], structures
    return {
        f"layer_{index}": {"kernel": (inputs, outputs), "bias": (outputs,)}
        for index, (inputs, outputs) in enumerate(itertools.pairwise(widths))
    }


def combine(method: str, variables: Variables, answers: jax.Array) -> jax.Array:
    """Combines the members' answers into the ensemble's probabilities.

    Args:
        method: one of `METHODS`.
        variables: its weights, laid out as `shapes` gives them.
        answers: (N, members, K, H, W) from 0 to 1, for N films and K structures.

    Returns:
        (N, K, H, W).
    """
    if method in RULES:
        return RULES[method](answers, 1)
    batch_size, _, structures, height, width = answers.shape
    pixels = jnp.moveaxis(answers.reshape(batch_size, -1, height, width), 1, -1)
    network = StackingNetwork(HIDDEN[method], structures)
    logits: Any = network.apply({"params": variables}, pixels)
    return jnp.moveaxis(jax.nn.sigmoid(logits), -1, 1)
