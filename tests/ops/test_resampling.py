import jax
import numpy as np
import pytest
from scipy import ndimage

from jcxr.models.layers import Layers
from jcxr.ops import layout, resampling
from jcxr.ops.pooling import overlapping_max_pool

X = np.random.default_rng(0).random((2, 6, 8, 3), np.float32)


def test_upsample_bilinear_equals_jaxs():
    expected = jax.image.resize(X, (2, 24, 32, 3), "bilinear")
    np.testing.assert_allclose(resampling.upsample_bilinear(X, 4), expected, atol=1e-6)


def test_upsample_nearest_and_its_gradient():
    doubled, backward = jax.vjp(resampling.upsample_nearest, X)
    np.testing.assert_array_equal(doubled, X.repeat(2, 1).repeat(2, 2))
    np.testing.assert_allclose(backward(doubled)[0], 4 * X, rtol=1e-6)


@pytest.mark.parametrize("features", [2, 50])  # The second has too few pixels to sum the taps.
@pytest.mark.parametrize("options", [{}, {"dilation": 2}, {"stride": 2}, {"size": 5}])
def test_a_doubling_convolution_is_one_of_the_doubled_input(features, options):
    plain = Layers().conv(features, name="c", **options)
    doubling = Layers().conv(features, doubling=True, name="c", **options)
    variables = plain.init(jax.random.key(0), X)
    expected = plain.apply(variables, X.repeat(2, 1).repeat(2, 2))
    np.testing.assert_allclose(doubling.apply(variables, X), expected, atol=1e-5)


def test_space_to_depth_puts_each_block_in_the_channels_and_back():
    x = np.arange(16).reshape(1, 4, 4, 1)
    assert layout.space_to_depth(x, 2)[0, 0, 1].tolist() == [2, 3, 6, 7]
    np.testing.assert_array_equal(layout.depth_to_space(layout.space_to_depth(x, 2), 2), x)


@pytest.mark.parametrize(("side", "means"), [(8, [1, 3.5, 6]), (2, [0, 0, 0, 1, 1, 1])])
def test_adaptive_average_pooling_counts_a_straddling_pixel_in_both_cells(side, means):
    columns = np.indices((1, side, side, 1), np.float32)[2]
    pooled = resampling.adaptive_average_pool(columns, len(means))
    np.testing.assert_allclose(pooled[0, 0, :, 0], means, atol=1e-6)


def test_overlapping_max_pool():
    expected = ndimage.maximum_filter(X, (1, 3, 3, 1), mode="constant")[:, ::2, ::2]
    np.testing.assert_array_equal(overlapping_max_pool(X), expected)
