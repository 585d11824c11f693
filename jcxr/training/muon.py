"""Implements Muon (Jordan et al., 2024), which orthogonalises each kernel's momentum.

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
_NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.7750, 2.0315)

# A Gram matrix squares the condition number, which a GPU's default precision cannot carry.
_matmul = functools.partial(jnp.matmul, precision=lax.Precision.HIGHEST)


def scale_by_muon() -> optax.GradientTransformation:
    """Returns the transformation from kernels' gradients to their orthogonal Nesterov momentum."""

    def orthogonalise_all(updates: optax.Updates, _: optax.Params | None) -> optax.Updates:
        kernels, structure = jax.tree.flatten(updates)
        return jax.tree.unflatten(structure, orthogonalise(kernels))

    return optax.chain(optax.trace(_MOMENTUM, nesterov=True), optax.stateless(orthogonalise_all))


def orthogonalise(kernels: Sequence[jax.Array]) -> list[jax.Array]:
    """Levels the singular values of each kernel, so that its columns have lengths near 1.

    Args:
        kernels: arrays (..., outputs), each of which is read as a matrix of `outputs` columns.

    Returns:
        Arrays of the same shapes.
    """
    matrices = [kernel.reshape(-1, kernel.shape[-1]) for kernel in kernels]
    indices_by_rank = collections.defaultdict(list)
    for index, matrix in enumerate(matrices):
        indices_by_rank[min(matrix.shape)].append(index)

    results = {}
    for rank, indices in indices_by_rank.items():
        grams = jnp.stack([_smaller_gram(matrices[index]) for index in indices])
        for index, root in zip(indices, _inverse_square_roots(grams), strict=True):
            matrix = matrices[index]
            rows, columns = matrix.shape
            if rows > columns:
                orthogonal = matrix @ root
            else:
                row_length = math.sqrt(columns / rank)
                orthogonal = root @ matrix * row_length
            results[index] = orthogonal.reshape(kernels[index].shape)
    return [results[index] for index in range(len(kernels))]


def _smaller_gram(matrix: jax.Array) -> jax.Array:
    """Returns X^T X for a tall matrix X, and X X^T for any other."""
    rows, columns = matrix.shape
    return _matmul(matrix.T, matrix) if rows > columns else _matmul(matrix, matrix.T)


def _inverse_square_roots(grams: jax.Array) -> jax.Array:
    """Approximates G^(-1/2) for each Gram matrix G = X^T X of a stack (N, rank, rank).

    It is the product of all the factors of the iteration X <- X (a + b G + c G^2).
    """
    a, b, c = _NEWTON_SCHULZ_COEFFICIENTS
    identity = jnp.eye(grams.shape[-1])
    # Gradients can be so small that their fourth powers, in a Frobenius norm, would vanish.
    norms = jnp.abs(grams).sum(-1).max(-1)[:, None, None] + 1e-30

    def iterate(_: int, carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        gram, root = carry
        factor = a * identity + b * gram + c * _matmul(gram, gram)
        return _matmul(_matmul(factor, gram), factor), _matmul(root, factor)

    _, roots = lax.fori_loop(0, _ITERATIONS, iterate, (grams / norms, identity * lax.rsqrt(norms)))
    return roots
