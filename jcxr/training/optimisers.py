"""Defines the optimisers and learning-rate schedules that a config chooses from.

An optimiser gives updates for a rate of 1, and the step multiplies them by the schedule's. So one
compiled step serves every length of run, and can be compiled before that length is known.
"""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax

from jcxr.models.encoders.base import ADAPTER
from jcxr.models.network import is_head
from jcxr.training.muon import scale_by_muon


def _warmup_cosine(step: int, steps: int) -> float:
    """Rises from 0.04 to 1 over the first 5% of the steps, then follows a cosine down to 0.01."""
    warmup = steps // 20
    if step < warmup:
        return 0.04 + 0.96 * step / warmup
    return 0.01 + 0.99 * (1 + math.cos(math.pi * (step - warmup) / (steps - warmup))) / 2


def _trapezoid(step: int, steps: int) -> float:
    """Rises to 1 over the first 3% of the steps, and falls linearly over the last 70%."""
    rise = (step + 1) / (0.03 * steps)
    fall = (steps - step) / (0.7 * steps)
    return min(rise, 1, fall)


# Each maps a step, counting from 0, and the run's length to a fraction of the peak learning rate.
SCHEDULES: dict[str, Callable[[int, int], float]] = {
    "constant": lambda step, steps: 1.0,
    "trapezoid": _trapezoid,
    "warmup_cosine": _warmup_cosine,
}


def adam(*, epsilon: float, weight_decay: float, clip_norm: float) -> optax.GradientTransformation:
    """Returns AdamW with gradient clipping, at a learning rate of 1.

    Args:
        epsilon: is added to the root of the second moment.
        weight_decay: the decoupled decay of kernels. Biases and scales have none.
        clip_norm: the limit on the global L2 norm of the gradients.
    """
    return optax.chain(
        _clip_by_global_norm(clip_norm),
        optax.adamw(1.0, eps=epsilon, weight_decay=weight_decay, mask=_kernel_mask),
    )


def muon(*, epsilon: float, weight_decay: float, clip_norm: float) -> optax.GradientTransformation:
    """Returns Muon for the kernels outside the head and Adam for the rest, at a rate of 1.

    The arguments are those of `adam`.
    """

    def label(path: tuple[Any, ...], x: jax.Array) -> str:
        return "muon" if x.ndim > 1 and not is_head(path[0].key) else "adam"

    transformations = {
        "muon": scale_by_muon(),
        "adam": optax.scale_by_adam(b2=0.99, eps=epsilon),
    }
    return optax.chain(
        _clip_by_global_norm(clip_norm),
        optax.partition(transformations, lambda params: jax.tree.map_with_path(label, params)),
        optax.add_decayed_weights(weight_decay, _kernel_mask),
        optax.scale(-1),
    )


def with_encoder_factor(
    optimiser: optax.GradientTransformation, factor: float
) -> optax.GradientTransformation:
    """Returns `optimiser` with the encoder's learning rate, and so its decay, times `factor`.

    An encoder's `ADAPTER` keeps the full rate. At 0 the rest is frozen: it has no state in the
    optimiser, and does not count in the norm by which gradients are clipped.
    """

    def in_encoder(params: optax.Params) -> Any:
        return jax.tree.map_with_path(
            lambda path, _: path[0].key == "encoder" and path[1].key != ADAPTER, params
        )

    def labels(params: optax.Params) -> Any:
        return jax.tree.map(lambda frozen: "frozen" if frozen else "trained", in_encoder(params))

    if factor == 1:
        return optimiser
    if factor == 0:
        return optax.partition({"frozen": optax.set_to_zero(), "trained": optimiser}, labels)
    return optax.chain(optimiser, optax.masked(optax.scale(factor), in_encoder))


def _clip_by_global_norm(limit: float) -> optax.GradientTransformation:
    """Clips gradients by multiplying them all by one factor, which fuses with what follows.

    Optax's own clipping compiles a loop for each shape.
    """

    def clip(grads: optax.Updates, _: optax.Params | None) -> optax.Updates:
        factor = jnp.minimum(limit / optax.tree.norm(grads), 1)
        return optax.tree.scale(factor, grads)

    return optax.stateless(clip)


def _kernel_mask(params: optax.Params) -> optax.Params:
    return jax.tree.map(lambda x: x.ndim > 1, params)


OPTIMISERS = {"adam": adam, "muon": muon}
