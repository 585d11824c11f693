"""Muon (Jordan et al., 2024): each kernel moves by its momentum with all singular values near 1.

Optax iterates on every whole kernel, which costs as much as a small network's own step. The same
Newton-Schulz iteration runs here on the kernels' Gram matrices, a ninth of the size, in batches.
"""

import collections
import functools
import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import optax
from jax import lax

_MOMENTUM = 0.9
_ITERATIONS = 4
_QUINTIC = (3.4445, -4.7750, 2.0315)

# A Gram matrix squares the condition number, which a GPU's default precision cannot carry.
_matmul = functools.partial(jnp.matmul, precision=lax.Precision.HIGHEST)


def scale_by_muon() -> optax.GradientTransformation:
    def orthogonalise_all(updates: optax.Updates, _: optax.Params | None) -> optax.Updates:
        kernels, structure = jax.tree.flatten(updates)
        return jax.tree.unflatten(structure, orthogonalise(kernels))

    return optax.chain(optax.trace(_MOMENTUM, nesterov=True), optax.stateless(orthogonalise_all))


def orthogonalise(kernels: Sequence[jax.Array]) -> list[jax.Array]:
    """Each kernel (..., outputs) as a nearly orthogonal matrix, with columns of length near 1."""
    matrices = [kernel.reshape(-1, kernel.shape[-1]) for kernel in kernels]
    by_rank, results = collections.defaultdict(list), {}
    for index, x in enumerate(matrices):
        by_rank[min(x.shape)].append(index)
    for rank, indices in by_rank.items():
        some = [matrices[index] for index in indices]
        grams = jnp.stack([_matmul(x.T, x) if len(x) > rank else _matmul(x, x.T) for x in some])
        for index, x, root in zip(indices, some, _inverse_roots(grams), strict=True):
            y = x @ root if len(x) > rank else root @ x * math.sqrt(x.shape[1] / rank)
            results[index] = y.reshape(kernels[index].shape)
    return [results[index] for index in range(len(kernels))]


def _inverse_roots(grams: jax.Array) -> jax.Array:
    """X <- X (a + b G + c G^2) with G = X^T X, as the product of all its factors."""
    (a, b, c), eye = _QUINTIC, jnp.eye(grams.shape[-1])
    # Gradients can be so small that their fourth powers, in a Frobenius norm, would vanish.
    size = jnp.abs(grams).sum(-1).max(-1)[:, None, None] + 1e-30

    def iterate(_: int, carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        gram, root = carry
        factor = a * eye + b * gram + c * _matmul(gram, gram)
        return _matmul(_matmul(factor, gram), factor), _matmul(root, factor)

    return lax.fori_loop(0, _ITERATIONS, iterate, (grams / size, eye * lax.rsqrt(size)))[1]
