"""Fits the weights of a stacked ensemble to pixels of validation films."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import lax

from jcxr.methods import stacking
from jcxr.models.network import Variables
from jcxr.training.losses import cross_entropy

_STEPS, _BATCH, _RATE = 1500, 4096, 0.03
_DROPOUT = 0.1


def fit(method: str, answers: np.ndarray, truth: np.ndarray, labelled: np.ndarray) -> Variables:
    """From `answers` (pixels, members, K), and `truth`, from 0 to 1, and `labelled` (pixels, K)."""
    rng = np.random.default_rng(0)
    start = {
        name: {
            "kernel": np.float32(rng.normal(0, layer["kernel"][0] ** -0.5, layer["kernel"])),
            "bias": np.zeros(layer["bias"], np.float32),
        }
        for name, layer in stacking.shapes(method, *answers.shape[1:]).items()
    }
    if not start:
        return {}
    pixels = answers.reshape(len(answers), -1), truth, labelled
    return jax.device_get(_descend(stacking.HIDDEN[method], start, *pixels))


@functools.partial(jax.jit, static_argnums=0)
def _descend(hidden: tuple[int, ...], start: Variables, *pixels: jax.Array) -> Variables:
    """Dice beside cross-entropy, which alone would leave rare lesions under a half."""
    optimiser = optax.adam(optax.cosine_decay_schedule(_RATE, _STEPS))

    def loss(variables: Variables, key: jax.Array) -> jax.Array:
        first, *others = jax.random.split(key, 1 + len(hidden))
        chosen = jax.random.randint(first, (_BATCH,), 0, len(pixels[0]))
        answers, truth, labelled = (x[chosen] for x in pixels)
        kept = [
            jax.random.bernoulli(key, 1 - _DROPOUT, (_BATCH // 64, width)).repeat(64, 0)
            / (1 - _DROPOUT)
            for key, width in zip(others, hidden, strict=True)
        ]
        logits = stacking.logits(variables, answers, kept)
        p, t = jax.nn.sigmoid(logits) * labelled, truth * labelled
        dice = (2 * (p * t).sum(0) + 1) / ((p + t).sum(0) + 1)
        return jnp.mean(cross_entropy(logits, truth) * labelled) + 1 - dice.mean()

    def step(carry: tuple, key: jax.Array) -> tuple[tuple, None]:
        variables, state = carry
        updates, state = optimiser.update(jax.grad(loss)(variables, key), state)
        return (optax.apply_updates(variables, updates), state), None

    keys = jax.random.split(jax.random.key(0), _STEPS)
    return lax.scan(step, (start, optimiser.init(start)), keys)[0][0]
