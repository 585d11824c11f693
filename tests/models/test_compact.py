import flax.linen as nn
import jax
import numpy as np
import pytest
from scipy import ndimage

from jcxr.imaging.structures import Structures
from jcxr.models import network
from jcxr.models.compact import Compact, sharpen
from jcxr.models.network import Network

NETWORK = Network("compact", {"width": 16}, Structures(("lungs", "heart")), "sigmoid")


def test_sharpening_is_an_unsharp_mask_that_keeps_a_flat_film_flat():
    film = np.random.default_rng(0).random((1, 56, 84), np.float32)
    blurred = ndimage.gaussian_filter(film[0], (2, 3), truncate=6)
    expected = 2 * (blurred - 0.5) + 16 * (film[0] - blurred)
    np.testing.assert_allclose(
        sharpen(film)[0, 12:-12, 18:-18], expected[12:-12, 18:-18], atol=1e-3
    )
    np.testing.assert_allclose(sharpen(np.ones_like(film)), 1, atol=1e-4)


@pytest.mark.parametrize("shape", [(16, 16), (43, 70), (128, 128)])
def test_logits_have_the_films_size(shape):
    films = np.zeros((2, *shape, 1), np.float32)
    logits, _ = jax.eval_shape(Compact(3).init_with_output, jax.random.key(0), films)
    assert logits.shape == (2, *shape, 3)


def test_initial_weights_follow_the_seed_the_layer_and_the_gain():
    a, b, c = (NETWORK.initial_variables(seed, 32)["params"] for seed in (0, 0, 1))
    jax.tree.map(np.testing.assert_array_equal, a, b)
    kernel = a["encoder_2_0"]["kernel"]
    assert kernel.std() == pytest.approx(0.5 / np.sqrt(9 * 32), rel=0.03)
    for other in (c["encoder_2_0"], a["encoder_2_1"]):
        assert abs(np.corrcoef(kernel.ravel(), other["kernel"].ravel())[0, 1]) < 0.05
    assert not a["head"]["kernel"].any()


def test_flaxs_own_layers_get_their_initial_weights_too(monkeypatch):
    class Mixed(Compact):
        @nn.compact
        def __call__(self, x):
            return nn.Dense(self.outputs, name="head")(self.layers.conv(64, name="conv")(x))

    monkeypatch.setattr(network.catalogue, "find", lambda _: Mixed)
    params = NETWORK.initial_variables(0, 16)["params"]
    assert params["head"]["kernel"].std() == pytest.approx(1 / 8, rel=0.2)
    assert params["conv"]["kernel"].std() == pytest.approx(np.sqrt(2 / 9), rel=0.1)


def test_levels_that_would_pad_a_film_past_any_size_are_refused():
    with pytest.raises(ValueError, match="Lower fold or levels"):
        Network("compact", {"fold": 64, "levels": 9}, NETWORK.structures, "sigmoid").shapes(32)
