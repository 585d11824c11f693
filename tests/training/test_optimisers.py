import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from jcxr.training import optimisers
from jcxr.training.muon import orthogonalise
from jcxr.training.optimisers import SCHEDULES

SHAPES = [(3, 3, 8, 8), (3, 3, 16, 8), (1, 1, 8, 32), (1, 1, 12, 12)]


def test_adam_clips_by_the_global_norm_and_decays_kernels_alone():
    """(30, 40) is clipped to (3.6, 4.8), and Adam's first step is -g / (|g| + epsilon)."""
    adam = optimisers.adam(epsilon=1.2, weight_decay=0.5, clip_norm=6)
    params = {"kernel": jnp.full((1, 1), 2.0), "bias": jnp.full(1, 2.0)}
    grads = {"kernel": jnp.full((1, 1), 30.0), "bias": jnp.full(1, 40.0)}
    updates, _ = adam.update(grads, adam.init(params), params)
    assert updates["kernel"].item() == pytest.approx(-(0.75 + 1), rel=1e-4)
    assert updates["bias"].item() == pytest.approx(-0.8, rel=1e-4)


@pytest.mark.parametrize("scale", [1e-9, 1, 1e6])
def test_orthogonalising_keeps_singular_vectors_and_levels_their_values(scale):
    rng = np.random.default_rng(0)
    factors, kernels = [], []
    for shape in SHAPES:
        u, values, v = np.linalg.svd(rng.normal(size=(np.prod(shape[:3]), shape[3])), False)
        factors.append((u, v))
        kernels.append(
            np.float32(scale * u * np.geomspace(1, 0.03, len(values)) @ v).reshape(shape)
        )
    for (u, v), result in zip(factors, jax.jit(orthogonalise)(kernels), strict=True):
        core = u.T @ np.reshape(result, (len(u), -1)) @ v.T / np.sqrt(v.shape[1] / len(v))
        np.testing.assert_allclose(core, 0.94 * np.eye(len(core)), atol=0.27)
        np.testing.assert_allclose(core, np.diag(np.diag(core)), atol=0.01)


def test_the_iteration_on_gram_matrices_is_optaxs_on_whole_ones():
    x = np.random.default_rng(0).standard_normal((72, 8), np.float32)
    bound = np.sqrt(np.abs(x.T @ x).sum(0).max())
    theirs = optax.contrib.scale_by_muon(
        ns_steps=4,
        eps=bound / np.linalg.norm(x) - 1,
        beta=0,
        weight_dimension_numbers=optax.contrib.MuonDimensionNumbers(),
    )
    # Optax divides by the Frobenius norm plus `eps`, which here makes the same divisor.
    expected, _ = theirs.update(x / np.linalg.norm(x), theirs.init(x))
    np.testing.assert_allclose(orthogonalise([x])[0], expected, atol=1e-4)


def test_muon_leaves_heads_and_biases_to_adam_and_survives_a_zero_gradient():
    muon = optimisers.muon(epsilon=1e-9, weight_decay=0.5, clip_norm=6)
    params = {
        "head": {"kernel": jnp.ones((2, 2))},
        "a": {"kernel": jnp.ones((2, 2)), "bias": jnp.ones(2)},
    }
    updates, _ = muon.update(params, muon.init(params), params)
    np.testing.assert_allclose(updates["head"]["kernel"], -1.5, rtol=1e-4)
    np.testing.assert_allclose(updates["a"]["bias"], -1, rtol=1e-4)
    # A singular value of 1 goes through 0.701, 1.114 and 0.721 to 1.090, shared by four entries.
    np.testing.assert_allclose(updates["a"]["kernel"], -0.5 - 1.090 / 2, atol=2e-3)
    updates, _ = muon.update(optax.tree.zeros_like(params), muon.init(params), params)
    np.testing.assert_array_equal(updates["a"]["kernel"], -0.5)


@pytest.mark.parametrize("steps", [1, 19, 200])
def test_warmup_cosine_is_optaxs(steps):
    theirs = optax.warmup_cosine_decay_schedule(0.04, 1, steps // 20, steps, 0.01)
    ours = [SCHEDULES["warmup_cosine"](step, steps) for step in range(steps)]
    np.testing.assert_allclose(ours, theirs(np.arange(steps)), atol=1e-6)


def test_trapezoid():
    fractions = [SCHEDULES["trapezoid"](step, 100) for step in (0, 2, 30, 65, 99)]
    assert fractions == pytest.approx([1 / 3, 1, 1, 0.5, 1 / 70])


def test_adam_keeps_only_its_moments_and_their_count():
    adam = optimisers.adam(epsilon=1e-6, weight_decay=0.5, clip_norm=6)
    assert len(jax.tree.leaves(adam.init({"bias": jnp.ones(2)}))) == 3


@pytest.mark.parametrize("name", optimisers.OPTIMISERS)
@pytest.mark.parametrize("factor", [0, 0.1])
def test_the_encoders_factor_spares_its_adapter_and_the_decoder(name, factor):
    plain = optimisers.OPTIMISERS[name](epsilon=1e-6, weight_decay=0.5, clip_norm=1e9)
    assert optimisers.with_encoder_factor(plain, 1) is plain  # So older checkpoints fit.
    scaled = optimisers.with_encoder_factor(plain, factor)
    layer = {"kernel": np.eye(2, dtype=np.float32)}
    params = {"encoder": {"transformer": layer, "adapter": layer}, "decoder": {"a": layer}}
    expected, found = (
        jax.jit(lambda p, each=each: each.update(p, each.init(p), p)[0])(params)
        for each in (plain, scaled)
    )
    expected["encoder"]["transformer"]["kernel"] *= factor
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-5), found, expected)
