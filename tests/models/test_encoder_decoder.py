"""Tests every encoder, every decoder, and the papers' networks that are made of them."""

import jax
import jax.numpy as jnp
import numpy as np
import onnxruntime
import pytest

from jcxr.data.case import SplitRule
from jcxr.imaging.preprocessing import Preprocessing
from jcxr.imaging.structures import Structures
from jcxr.inference.forward import compile_forward
from jcxr.inference.options import PredictOptions
from jcxr.model_files.contents import TrainedNetwork
from jcxr.model_files.onnx.export import to_onnx
from jcxr.model_files.reading import read_model
from jcxr.model_files.writing import to_bytes
from jcxr.models.decoders import DECODERS
from jcxr.models.encoders import ENCODERS
from jcxr.models.layers import Layers
from jcxr.models.network import Network
from tests.support import chest_batch

# Between them, they hold every kind of layer.
SMALL = [
    ("encoder_decoder", "plain", "unet"),
    ("encoder_decoder", "residual", "deeplab"),
    ("encoder_decoder", "plain", "fcn"),
    ("rngunet", "residual", "attention_unet"),
    ("pdnet", "plain", "linknet"),
    ("encoder_decoder", "plain", "psp_attention_unetpp"),
]


def build(name, encoder, decoder, width=4):
    options = {"encoder": encoder, "decoder": decoder, "width": width}
    return Network(name, options, Structures(("lungs", "heart")), "sigmoid")


def nonzero_variables(network, size):
    """Returns variables in which no layer starts at zero."""
    rng, variables = np.random.default_rng(0), network.initial_variables(0, size)
    variables["params"] = jax.tree.map(
        lambda x: x if x.any() else np.float32(rng.normal(0, 0.1, x.shape)), variables["params"]
    )
    variables["batch_stats"] |= network.statistics([chest_batch(size)])
    return variables


@pytest.mark.parametrize("decoder", DECODERS)
@pytest.mark.parametrize("encoder", ENCODERS)
def test_any_fits_any_at_any_size(encoder, decoder):
    index = list(ENCODERS).index(encoder) + list(DECODERS).index(decoder)
    name = ("encoder_decoder", "rngunet", "pdnet")[index % 3]
    module = build(name, encoder, decoder, width=3).module(
        Layers(shapes_only=True, dtype=jnp.bfloat16)
    )
    films = jnp.zeros((2, *((17, 50), (64, 64), (101, 33), (16, 16), (350, 350))[index % 5], 1))
    logits, _ = jax.eval_shape(module.init_with_output, jax.random.key(0), films)
    assert (logits.shape, logits.dtype) == ((*films.shape[:3], 2), jnp.bfloat16)


@pytest.mark.parametrize(
    ("encoder", "decoder", "theirs", "difference"),
    [
        ("resnet18", "unet", 14_328_209, 16 * 8),  # Their head is 3x3.
        ("resnet50", "unet", 32_521_105, 16 * 8),
        ("densenet121", "unet", 13_607_633, 16 * 8),
        ("resnet18", "linknet", 11_663_777, 128 + 64 + 32 + 16 + 16),  # Biases before batch norm.
        ("resnet18", "deeplab", 12_329_297, 256),  # Batch norm in index of a bias.
        ("resnet50", "fcn", 32_946_753, 0),
    ],
)
def test_they_have_the_parameters_of_smps_and_torchvisions(encoder, decoder, theirs, difference):
    options = {"encoder": encoder, "decoder": decoder}
    shapes = Network("encoder_decoder", options, Structures(("heart",)), "sigmoid").shapes(32)
    leaves = jax.tree.leaves(shapes["params"], is_leaf=lambda x: isinstance(x, tuple))
    assert sum(map(np.prod, leaves)) == theirs - difference


@pytest.mark.parametrize("parts", SMALL, ids="-".join)
def test_every_weight_gets_the_gradient_that_a_small_step_shows(parts):
    network, films = build(*parts), chest_batch(40).image
    variables, module = nonzero_variables(network, 40), network.module(Layers(train=True))

    def loss(params):
        logits, _ = module.apply({**variables, "params": params}, films, mutable=["batch_stats"])
        return jnp.mean((logits - films) ** 2)

    both = jax.jit(jax.value_and_grad(loss))
    grads = jax.device_get(both(variables["params"])[1])
    assert all(np.abs(x).max() > 0 for x in jax.tree.leaves(grads) if x.ndim > 1)
    slope = np.sqrt(sum((x**2).sum() for x in jax.tree.leaves(grads)))
    after, before = (
        both(jax.tree.map(lambda p, g, t=t: p + t * g / slope, variables["params"], grads))[0]
        for t in (1e-3, -1e-3)
    )
    assert (after - before) / 2e-3 == pytest.approx(slope, rel=0.1)


@pytest.mark.parametrize(
    "parts", [*SMALL, ("encoder_decoder", "resnet18", "deeplab")], ids="-".join
)
def test_a_model_file_and_onnx_give_the_same(parts, tmp_path):
    network, films = build(*parts), chest_batch(40).image[..., 0]
    model = TrainedNetwork(
        network,
        nonzero_variables(network, 40),
        Preprocessing(40),
        PredictOptions(False, True),
        True,
        SplitRule(),
    )
    (tmp_path / "m").write_bytes(to_bytes(model))
    stored = read_model(tmp_path / "m")
    size = stored.preprocessing.size
    forward = compile_forward(stored.network, stored.options, stored.variables, size)
    theirs = onnxruntime.InferenceSession(to_onnx(model)).run(None, {"image": films[:, None]})[0]
    assert np.ptp(theirs) > 1e-3
    np.testing.assert_allclose(theirs, [forward(film).maps for film in films], atol=2e-4)


def test_a_wrong_name_is_met_with_the_right_one(jcxr_cli, tmp_path):
    flags = "--config=rngunet", "--config.model.encoder=resnet-50", f"--workdir={tmp_path}"
    result = jcxr_cli("train", *flags)
    assert result.status == 2
    assert "Did you mean resnet50?" in result.err
