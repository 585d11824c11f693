"""Tests both ways to initial weights: from a key, as usual in Flax, and from a seed, in NumPy."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jcxr.imaging.structures import Structures
from jcxr.models.layers import Conv, Layers
from jcxr.models.network import Network
from jcxr.models.outputs import IMAGE

OPTIONS = {
    "compact": {"width": 2, "levels": 2, "blocks": 1},
    "encoder_decoder": {"encoder": "resnet18", "decoder": "fcn"},
    "pdnet": {"encoder": "plain", "decoder": "fcn", "width": 1},
    "resnet_bs": {"width": 2, "blocks": 1},
    "rngunet": {"encoder": "plain", "decoder": "fcn", "width": 1},
    "xraynet": {"width": 1},
}
FILMS = np.zeros((1, 16, 16, 1), np.float32)


def build(name):
    return Network(name, OPTIONS[name], Structures(("heart",)), "sigmoid")


@pytest.fixture
def compilations():
    """Yields a list that grows by one whenever XLA is asked for a program."""
    seen = []

    def listener(event, duration, **_):
        if event.endswith("backend_compile_duration"):
            seen.append(event)

    jax.monitoring.register_event_duration_secs_listener(listener)
    yield seen
    jax.monitoring.unregister_event_duration_listener(listener)


@pytest.mark.parametrize("name", OPTIONS)
def test_every_kernel_of_every_network_is_drawn_from_a_key_of_its_own(name, monkeypatch):
    """Compiling each network's draws would take a minute, so a kernel here just holds its key."""

    def fill(key, shape, dtype):
        return jnp.full(shape, jax.random.key_data(key)[0], dtype)

    monkeypatch.setattr(nn.initializers, "variance_scaling", lambda *_: fill)
    module = build(name).module(Layers())

    @jax.jit
    def kernel_corners(key):
        leaves = jax.tree.leaves(module.init(key, FILMS)["params"])
        return jnp.stack([x[0, 0, 0, 0] for x in leaves if x.ndim == 4])

    first, again, other = (kernel_corners(jax.random.key(seed)).tolist() for seed in (0, 0, 1))
    assert first == again
    assert len({*first, *other}) == 2 * len(first)


@pytest.mark.parametrize("make_key", [jax.random.key, jax.random.PRNGKey])
def test_a_key_gives_the_same_weights_eagerly_and_under_jit_and_vmap(make_key):
    module = build("resnet_bs").module(Layers())

    def kernel(key):
        return module.init(key, FILMS)["params"]["first"]["kernel"]

    keys = [make_key(0), make_key(1)]
    eager = [kernel(key) for key in keys]
    assert (eager[0] != eager[1]).all()
    np.testing.assert_allclose([jax.jit(kernel)(key) for key in keys], eager, atol=1e-6)
    np.testing.assert_allclose(jax.vmap(kernel)(jnp.stack(keys)), eager, atol=1e-6)


@pytest.mark.parametrize("seed", [None, 0])
def test_both_ways_draw_from_the_same_distribution(seed):
    conv = Layers(seed=seed).conv(64, gain=0.5, name="conv")
    kernel = conv.init(jax.random.key(0), np.zeros((1, 4, 4, 16), np.float32))["params"]["kernel"]
    assert kernel.dtype == np.float32
    assert kernel.std() == pytest.approx(0.5 / 12, rel=0.03)
    assert np.abs(kernel).max() == pytest.approx(np.sqrt(3) * 0.5 / 12, rel=0.01)


def test_a_key_gives_jax_arrays_throughout():
    class Normed(nn.Module):
        @nn.compact
        def __call__(self, x):
            return Layers().norm(name="norm")(Layers().conv(2, name="conv")(x))

    variables = Normed().init(jax.random.key(0), FILMS)
    assert all(isinstance(x, jax.Array) for x in jax.tree.leaves(variables))


@pytest.mark.parametrize("name", OPTIONS)
def test_a_seed_and_shapes_compile_nothing(name, compilations):
    network = build(name)
    variables = network.initial_variables(0, 16)
    assert jax.tree.map(np.shape, variables) == network.shapes(16)
    assert not compilations
    jax.jit(lambda: jnp.zeros(3))()
    assert compilations


def test_a_seed_gives_numpys_draw_for_the_layers_path():
    kernel = build("xraynet").initial_variables(7, 16)["params"]["encoder_1"]["conv_a"]["kernel"]
    limit = np.sqrt(2) * np.sqrt(3 / 27)
    expected = np.random.default_rng([7, *b"encoder_1/conv_a"]).uniform(-limit, limit, (3, 3, 3, 1))
    np.testing.assert_array_equal(kernel, np.float32(expected))


def test_neither_shapes_nor_apply_traces_an_initialiser(monkeypatch):
    network = build("xraynet")
    monkeypatch.setattr(Conv, "make_rng", None)
    variables = network.abstract_variables(16)
    monkeypatch.setattr(Conv, "_initial_kernel", None)
    assert jax.eval_shape(network.module(Layers()).apply, variables, FILMS).shape == FILMS.shape


@pytest.mark.parametrize("name", OPTIONS)
def test_a_network_that_outputs_an_image_needs_no_structures(name):
    network = Network(name, OPTIONS[name], Structures(()), IMAGE)
    variables = network.abstract_variables(16)
    logits = jax.eval_shape(network.module(Layers()).apply, variables, FILMS)
    assert jax.eval_shape(network.probabilities, logits).shape == (1, 1, 16, 16)
