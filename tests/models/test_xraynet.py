import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jcxr.models.layers import Layers
from jcxr.models.xraynet import XRayNet
from jcxr.ops import convolution

# Tables A1 and A2: the side and channels of each layer's output, and its parameters.
TABLES = {
    "encoder_1": {"conv_a": (350, 64, 1792), "conv_b": (350, 64, 36928)},
    "encoder_2": {"conv_a": (175, 128, 73856), "conv_b": (175, 128, 147584)},
    "encoder_3": {"conv_a": (87, 256, 295168), "conv_b": (87, 256, 590080)},
    "encoder_4": {"conv_a": (43, 512, 1180160), "conv_b": (43, 512, 2359808)},
    "decoder_4": {
        "conv_a": (43, 512, 2359808),
        "conv_inner": (43, 256, 131328),
        "conv_b": (43, 256, 1179904),
    },
    "decoder_3": {
        "conv_a": (87, 256, 590080),
        "conv_inner": (87, 128, 32896),
        "conv_b": (87, 128, 295040),
    },
    "decoder_2": {
        "conv_a": (175, 128, 147584),
        "conv_inner": (175, 64, 8256),
        "conv_b": (175, 64, 73792),
    },
    "decoder_1": {"conv_a": (350, 64, 36928), "conv_b": (350, 64, 36928)},
}


def count(tree):
    return sum(leaf.size for leaf in jax.tree.leaves(tree))


def trace(width):
    network = XRayNet(4, width=width, rectify_logits=True)
    x = jax.ShapeDtypeStruct((1, 350, 350, 1), jnp.float32)
    variables = jax.eval_shape(network.init, jax.random.key(0), x)
    y, seen = jax.eval_shape(lambda *a: network.apply(*a, capture_intermediates=True), variables, x)
    return variables["params"], y, seen["intermediates"]


def random_variables(network, x):
    rng = np.random.default_rng(0)
    shapes = jax.eval_shape(network.init, jax.random.key(0), x)

    def draw(leaf):
        if leaf.ndim == 1:
            return rng.uniform(0.3, 1, leaf.shape).astype(np.float32)
        return rng.normal(0, np.prod(leaf.shape[:3]) ** -0.5, leaf.shape).astype(np.float32)

    return jax.tree.map(draw, shapes)


def test_layers_match_the_papers_tables():
    params, y, seen = trace(64)
    for block, layers in TABLES.items():
        assert {name for name in params[block] if name.startswith("conv")} == set(layers)
        for name, (side, channels, parameters) in layers.items():
            assert seen[block][name]["__call__"][0].shape == (1, side, side, channels)
            assert count(params[block][name]) == parameters
    assert (count(params["head"]), count(params["head_norm"])) == (2308, 8)
    assert y.shape == (1, 350, 350, 4)


def test_parameter_totals():
    """The paper cuts its tables' sum to 9.5 M, and gives 2.39 M for half the width."""
    norms = 2 * (128 + 256 + 512 + 1024) + 1024 + 3 * 512 + 3 * 256 + 3 * 128 + 8
    convolutions = sum(row[2] for layers in TABLES.values() for row in layers.values()) + 2308
    assert count(trace(64)[0]) == convolutions + norms == 9_587_788
    assert count(trace(32)[0]) == pytest.approx(2.39e6, rel=0.005)


def by_the_equations(variables, image, without=None):
    """Applies equations 1 and 2 as written, less the residual path numbered `without`."""
    params, stats, paths = variables["params"], variables["batch_stats"], []

    def conv(x, block, name):
        return convolution.plain(x, params[block][name]["kernel"]) + params[block][name]["bias"]

    def norm(x, block, name):
        p, s = params[block][name], stats[block][name]
        return (x - s["mean"]) / jnp.sqrt(s["var"] + 1e-5) * p["scale"] + p["bias"]

    def path(name, x):
        paths.append(name)
        return x * (without != len(paths))

    e, outer, unpool = jnp.repeat(image, 3, -1), {}, {}
    for i in (1, 2, 3, 4):
        block = f"encoder_{i}"
        t = conv(e, block, "conv_a")
        active = nn.relu(norm(t, block, "norm_a"))
        outer[i] = active if i == 1 else e
        r = nn.relu(norm(path("IIS", t) + conv(active, block, "conv_b"), block, "norm_sum"))
        e, unpool[i] = jax.vjp(lambda r: nn.max_pool(r, (2, 2), (2, 2)), r)
    for j in (4, 3, 2, 1):
        block = f"decoder_{j}"
        t = conv(unpool[j](e)[0], block, "conv_a")
        k = conv(nn.relu(norm(t, block, "norm_a")), block, "conv_b")
        f = t if j == 1 else norm(conv(t, block, "conv_inner"), block, "norm_inner")
        s = path("OIS", outer[j]) + k + path("INIS", f)
        e = s if j == 1 else nn.relu(norm(s, block, "norm_sum"))
    assert len(paths) == 12
    return convolution.plain(e, params["head"]["kernel"]) + params["head"]["bias"]


def test_follows_the_equations_and_needs_all_twelve_paths():
    network = XRayNet(3, width=4)
    image = np.random.default_rng(1).random((1, 43, 35, 1), np.float32)
    variables = random_variables(network, image)
    ours, reference = jax.jit(network.apply)(variables, image), jax.jit(by_the_equations)
    np.testing.assert_allclose(ours, reference(variables, image, 0), atol=1e-4)
    for number in range(1, 13):
        assert np.abs(ours - reference(variables, image, number)).max() > 0.01


def test_gradients_of_the_tuned_network_match_plain_autodiff(monkeypatch):
    network = XRayNet(2, Layers(train=True), width=8)
    image = np.random.default_rng(1).random((2, 35, 35, 1), np.float32)
    variables = random_variables(network, image)

    def gradients():
        def loss(params):
            y, _ = network.apply({**variables, "params": params}, image, mutable=["batch_stats"])
            return jnp.mean((y - image) ** 2)

        return np.concatenate(jax.tree.leaves(jax.jit(jax.grad(loss))(variables["params"])), None)

    monkeypatch.setattr(convolution, "_is_small", lambda *_: False)
    tuned = gradients()
    monkeypatch.setattr(convolution, "tuned", convolution.plain)
    monkeypatch.setattr(Layers, "norm", lambda _, name: nn.BatchNorm(False, name=name))
    plain = gradients()
    assert np.linalg.norm(tuned - plain) < 1e-3 * np.linalg.norm(plain)


def test_inference_is_made_of_xlas_own_operations():
    network, x = XRayNet(2, width=16), jnp.zeros((1, 32, 32, 1))
    program = jax.jit(network.apply).lower(random_variables(network, x), x).as_text()
    assert program.count("stablehlo.convolution") == 17 + 3
    assert not any(f"stablehlo.{name}" in program for name in ("while", "scatter", "gather"))
