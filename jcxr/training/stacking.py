"""Fits the weights of a stacked ensemble to pixels of validation films."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import lax

from jcxr.evaluation.overlap import soft_dice
from jcxr.methods import stacking
from jcxr.models.outputs import Variables
from jcxr.training.losses import cross_entropy

_STEPS = 1500
_BATCH_SIZE = 4096
_LEARNING_RATE = 0.03


def fit(method: str, answers: np.ndarray, truth: np.ndarray, labelled: np.ndarray) -> Variables:
    """Fits a method's weights with Adam, from a fixed seed.

    The loss is binary cross-entropy plus the soft Dice loss. Cross-entropy alone would leave the
    probabilities of rare lesions under a half.

    Args:
        method: one of `stacking.METHODS`.
        answers: (pixels, members, K) from 0 to 1, for K structures.
        truth: (pixels, K), from 0 to 1.
        labelled: bool (pixels, K). Where it is false, `truth` is ignored.

    Returns:
        NumPy weights, laid out as `stacking.shapes` gives them. A fixed rule has none.
    """
    if method in stacking.RULES:
        return {}
    pixels, members, structures = answers.shape
    network = stacking.StackingNetwork(stacking.HIDDEN[method], structures)
    params = _initial_params(stacking.shapes(method, members, structures))
    return jax.device_get(_train(network, params, answers.reshape(pixels, -1), truth, labelled))


def _initial_params(shapes: Variables) -> Variables:
    """Draws normal kernels of variance 1 / fan-in, with zero biases."""
    rng = np.random.default_rng(0)
    params = {}
    for name, layer in shapes.items():
        fan_in = layer["kernel"][0]
        kernel = rng.normal(0, fan_in**-0.5, layer["kernel"]).astype(np.float32)
        params[name] = {"kernel": kernel, "bias": np.zeros(layer["bias"], np.float32)}
    return params


@functools.partial(jax.jit, static_argnums=0)
def _train(
    network: stacking.StackingNetwork,
    params: Variables,
    answers: jax.Array,
    truth: jax.Array,
    labelled: jax.Array,
) -> Variables:
    """Runs all the steps from `params`, each on a random batch of the pixels."""
    optimiser = optax.adam(optax.cosine_decay_schedule(_LEARNING_RATE, _STEPS))

    def batch_loss(params: Variables, rng: jax.Array) -> jax.Array:
        batch_rng, *dropout_rngs = jax.random.split(rng, 1 + len(network.hidden))
        indices = jax.random.randint(batch_rng, (_BATCH_SIZE,), 0, len(answers))
        logits: Any = network.apply({"params": params}, answers[indices], dropout_rngs)
        return _loss(logits, truth[indices], labelled[indices])

    def step(carry: tuple, rng: jax.Array) -> tuple[tuple, None]:
        params, optimiser_state = carry
        grads = jax.grad(batch_loss)(params, rng)
        updates, optimiser_state = optimiser.update(grads, optimiser_state)
        return (optax.apply_updates(params, updates), optimiser_state), None

    rngs = jax.random.split(jax.random.key(0), _STEPS)
    (params, _), _ = lax.scan(step, (params, optimiser.init(params)), rngs)
    return params


def _loss(logits: jax.Array, truth: jax.Array, labelled: jax.Array) -> jax.Array:
    """Returns cross-entropy plus the soft Dice loss, as a scalar, from arrays (pixels, K)."""
    dice = soft_dice(jax.nn.sigmoid(logits) * labelled, truth * labelled, axis=0)
    return jnp.mean(cross_entropy(logits, truth) * labelled) + 1 - dice.mean()
