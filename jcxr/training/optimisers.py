"""Optimisers and learning-rate schedules.

An optimiser gives updates for a rate of 1, and the step multiplies them by the schedule's. So one
compiled step serves every length of run, and can be compiled before that length is known.
"""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax

from jcxr.models.network import is_head
from jcxr.training.muon import scale_by_muon


def _warmup_cosine(step: int, steps: int) -> float:
    warmup = steps // 20
    if step < warmup:
        return 0.04 + 0.96 * step / warmup
    return 0.01 + 0.99 * (1 + math.cos(math.pi * (step - warmup) / (steps - warmup))) / 2


def _trapezoid(step: int, steps: int) -> float:
    return min((step + 1) / (0.03 * steps), 1, (steps - step) / (0.7 * steps))


# The share of the full rate that each step takes, counting from 0.
SCHEDULES: dict[str, Callable[[int, int], float]] = {
    "constant": lambda step, steps: 1.0,
    "trapezoid": _trapezoid,
    "warmup_cosine": _warmup_cosine,
}


def adam(*, epsilon: float, weight_decay: float, clip_norm: float) -> optax.GradientTransformation:
    """Adam on gradients whose global L2 norm is clipped, with decoupled decay of kernels alone."""
    rate = optax.constant_schedule(1.0)  # Checkpoints hold a schedule's count.
    return optax.chain(
        _clip(clip_norm),
        optax.adamw(rate, eps=epsilon, weight_decay=weight_decay, mask=_kernels),
    )


def muon(*, epsilon: float, weight_decay: float, clip_norm: float) -> optax.GradientTransformation:
    """Like `adam`, but every kernel outside the head takes Muon's orthogonalised momentum."""

    def label(path: tuple[Any, ...], x: jax.Array) -> str:
        return "muon" if x.ndim > 1 and not is_head(path[0].key) else "adam"

    rules = {
        "muon": scale_by_muon(),
        "adam": optax.scale_by_adam(b2=0.99, eps=epsilon),
    }
    return optax.chain(
        _clip(clip_norm),
        optax.partition(rules, lambda params: jax.tree.map_with_path(label, params)),
        optax.add_decayed_weights(weight_decay, _kernels),
        optax.scale(-1),
    )


def _clip(limit: float) -> optax.GradientTransformation:
    """One factor for all, which fuses with what follows. Optax's compiles a loop for each shape."""
    return optax.stateless(
        lambda grads, _: optax.tree.scale(jnp.minimum(limit / optax.tree.norm(grads), 1), grads)
    )


def _kernels(params: optax.Params) -> optax.Params:
    return jax.tree.map(lambda x: x.ndim > 1, params)


OPTIMISERS = {"adam": adam, "muon": muon}
