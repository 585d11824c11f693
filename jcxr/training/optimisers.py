"""Optimisers and learning-rate schedules."""

from collections.abc import Callable

import jax
import optax


def _warmup_cosine(rate: float, steps: int) -> optax.Schedule:
    warmup = steps // 20
    return optax.warmup_cosine_decay_schedule(rate / 25, rate, warmup, steps, rate / 100)


SCHEDULES: dict[str, Callable[[float, int], optax.Schedule]] = {
    "constant": lambda rate, _: optax.constant_schedule(rate),
    "warmup_cosine": _warmup_cosine,
}


def adam(
    schedule: optax.Schedule, *, epsilon: float, weight_decay: float, clip_norm: float
) -> optax.GradientTransformation:
    """Adam on gradients whose global L2 norm is clipped, with decoupled decay of kernels alone."""

    def kernels(params: optax.Params) -> optax.Params:
        return jax.tree.map(lambda x: x.ndim > 1, params)

    return optax.chain(
        optax.clip_by_global_norm(clip_norm),
        optax.adamw(schedule, eps=epsilon, weight_decay=weight_decay, mask=kernels),
    )
