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


def _adam(schedule: optax.Schedule, epsilon: float, decay: float) -> optax.GradientTransformation:
    def kernels(params: optax.Params) -> optax.Params:
        return jax.tree.map(lambda x: x.ndim > 1, params)

    return optax.adamw(schedule, eps=epsilon, weight_decay=decay, mask=kernels)


def _muon(schedule: optax.Schedule, epsilon: float, decay: float) -> optax.GradientTransformation:
    """Orthogonalised momentum (Jordan et al., 2024) for kernels, as matrices; Adam for the rest."""

    def as_matrix(x: jax.Array) -> optax.contrib.MuonDimensionNumbers | None:
        inputs = tuple(range(x.ndim - 1))
        return optax.contrib.MuonDimensionNumbers(inputs, x.ndim - 1) if inputs else None

    return optax.contrib.muon(
        schedule,
        eps=epsilon,
        weight_decay=decay,
        muon_weight_dimension_numbers=lambda params: jax.tree.map(as_matrix, params),
    )


OPTIMISERS = {"adam": _adam, "muon": _muon}


def optimiser(
    name: str, schedule: optax.Schedule, *, epsilon: float, weight_decay: float, clip_norm: float
) -> optax.GradientTransformation:
    """One of `OPTIMISERS` on gradients clipped by their global L2 norm. Kernels alone decay."""
    update = OPTIMISERS[name](schedule, epsilon, weight_decay)
    return optax.chain(optax.clip_by_global_norm(clip_norm), update)
