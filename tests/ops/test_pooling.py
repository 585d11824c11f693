import flax.linen as nn
import jax
import numpy as np
import pytest

from jcxr.ops.pooling import max_pool, max_unpool


def test_by_hand_with_a_tie_and_an_odd_edge():
    x = np.array([[1, 2, 7, 7, 99], [4, 3, 7, 7, 99], [99] * 5], np.float32)[None, ..., None]
    pooled, indices = max_pool(x)
    assert pooled.ravel().tolist() == [4, 7]
    assert indices.ravel().tolist() == [2, 0]
    restored = max_unpool(pooled, indices, (3, 5))[0, ..., 0]
    assert restored.tolist() == [[0, 0, 7, 0, 0], [4, 0, 0, 0, 0], [0] * 5]


@pytest.mark.parametrize("size", [350, 175, 87, 43, 21])
def test_values_and_gradients_match_flax(size):
    rng = np.random.default_rng(size)
    x = rng.permutation(size * size * 2).reshape(1, size, size, 2).astype(np.float32)
    grad_output = rng.standard_normal((1, size // 2, size // 2, 2), np.float32)

    @jax.jit
    def pairs(x, grad_output):
        expected, scatter = jax.vjp(lambda x: nn.max_pool(x, (2, 2), (2, 2)), x)
        pooled, backward, indices = jax.vjp(max_pool, x, has_aux=True)
        unpooled, gather = jax.vjp(
            lambda grad_output: max_unpool(grad_output, indices, (size, size)), grad_output
        )
        return [
            (pooled, expected),
            (backward(grad_output), scatter(grad_output)),
            (unpooled, scatter(grad_output)[0]),
            (gather(x)[0], expected),
        ]

    for ours, expected in pairs(x, grad_output):
        np.testing.assert_array_equal(ours, expected)
