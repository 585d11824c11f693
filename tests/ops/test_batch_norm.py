import flax.linen as nn
import jax
import numpy as np
import pytest

from jcxr.ops.batch_norm import BatchNorm


@pytest.mark.parametrize("train", [True, False])
def test_output_statistics_and_gradients_match_flax(train):
    rng = np.random.default_rng(0)
    x, grad_output = 2 * rng.standard_normal((2, 4, 5, 6, 3), np.float32) + 1
    scale, bias, mean, var = rng.random((4, 3), np.float32) + 0.5

    def results(module):
        def apply(params, x):
            variables = {"params": params, "batch_stats": {"mean": mean, "var": var}}
            return module.apply(variables, x, mutable=["batch_stats"])

        y, backward, stats = jax.vjp(apply, {"scale": scale, "bias": bias}, x, has_aux=True)
        return jax.tree.leaves((y, stats, backward(grad_output)))

    theirs = results(nn.BatchNorm(use_running_average=not train, momentum=0.9))
    for ours, expected in zip(results(BatchNorm(train)), theirs, strict=True):
        np.testing.assert_allclose(ours, expected, rtol=1e-4, atol=1e-4)
