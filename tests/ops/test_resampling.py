import jax
import numpy as np
import pytest
from scipy import ndimage

from jcxr.models.layers import Layers
from jcxr.ops import resampling
from jcxr.ops.pooling import overlapping_max_pool

X = np.random.default_rng(0).random((2, 6, 8, 3), np.float32)


def test_enlarge_is_bilinear():
    expected = jax.image.resize(X, (2, 24, 32, 3), "bilinear")
    np.testing.assert_allclose(resampling.enlarge(X, 4), expected, atol=1e-6)


def test_double_and_its_gradient():
    doubled, backward = jax.vjp(resampling.double, X)
    np.testing.assert_array_equal(doubled, X.repeat(2, 1).repeat(2, 2))
    np.testing.assert_allclose(backward(doubled)[0], 4 * X, rtol=1e-6)


@pytest.mark.parametrize("features", [2, 50])  # The second has too few pixels to sum the taps.
def test_a_doubling_convolution_is_one_of_the_doubled_input(features):
    plain, doubling = (Layers().conv(features, doubling=flag, name="c") for flag in (False, True))
    variables = plain.init(jax.random.key(0), X)
    expected = plain.apply(variables, X.repeat(2, 1).repeat(2, 2))
    np.testing.assert_allclose(doubling.apply(variables, X), expected, atol=1e-5)


def test_overlapping_max_pool():
    expected = ndimage.maximum_filter(X, (1, 3, 3, 1), mode="constant")[:, ::2, ::2]
    np.testing.assert_array_equal(overlapping_max_pool(X), expected)
