import jax
import numpy as np
import pytest
from scipy.special import expit, softmax

from jcxr.imaging.structures import Structures
from jcxr.models.decoders.unet import AttentionGate
from jcxr.models.layers import Layers
from jcxr.models.network import Network
from jcxr.models.rngunet import NonLocal

RNG = np.random.default_rng(0)


def random_layers(module, *inputs):
    """Returns its variables, and a function that applies one of its 1x1 convolutions in NumPy."""
    variables = module.init(jax.random.key(0), *inputs)
    params = jax.tree.map(lambda x: RNG.standard_normal(x.shape, np.float32), variables["params"])
    return {"params": params}, lambda k, x: x @ params[k]["kernel"][0, 0] + params[k].get("bias", 0)


@pytest.mark.parametrize(("improved", "depth"), [(False, 3), (True, 4)])
def test_the_non_local_block_is_equations_1_and_2(improved, depth):
    block, x = NonLocal(Layers(), improved), RNG.random((1, 2, 3, 6), np.float32)
    np.testing.assert_array_equal(block.init_with_output(jax.random.key(0), x)[0], x)
    variables, conv = random_layers(block, x)
    positions, keys = x.reshape(6, 6), sorted(name for name in variables["params"] if "phi" in name)
    assert (len(keys), conv("g", positions).shape) == (1 + improved, (6, depth))
    for here, ours in zip(positions, block.apply(variables, x).reshape(6, 6), strict=True):
        weights = [softmax(conv(k, positions) @ conv("theta", here) / depth**0.5) for k in keys]
        y = np.concatenate([w @ conv("g", positions) for w in weights])
        np.testing.assert_allclose(ours, conv("w", y) + here, atol=1e-4)


def test_too_many_positions_are_refused_before_they_fill_the_memory():
    with pytest.raises(ValueError, match="Lower the size"):
        Network("rngunet", {"decoder": "fcn"}, Structures(("lungs",)), "sigmoid").shapes(2048)


def test_the_gate_weighs_each_pixel_of_the_skip():
    skip, guide = RNG.random((1, 4, 4, 4), np.float32), RNG.random((1, 2, 2, 8), np.float32)
    variables, conv = random_layers(gate := AttentionGate(Layers()), skip, guide)
    both = conv("skip", skip) + conv("guide", guide.repeat(2, 1).repeat(2, 2))
    expected = skip * expit(conv("psi", np.maximum(both, 0)))
    np.testing.assert_allclose(gate.apply(variables, skip, guide), expected, atol=1e-5)
