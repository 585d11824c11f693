import jax
import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from jcxr.imaging import interpolation

SIZES = [(7, 7), (5, 16), (16, 5), (100, 32), (1, 4), (9, 2)]


def line(length):
    return np.random.default_rng(length).random(length, np.float32)


@pytest.mark.parametrize(("old", "new"), SIZES)
def test_bilinear_weights_equal_scipys_zoom_of_the_pixel_grid(old, new):
    expected = ndimage.zoom(line(old), new / old, order=1, mode="nearest", grid_mode=True)
    weights = interpolation.bilinear_weights(old, new)
    np.testing.assert_allclose(weights @ line(old), expected, atol=1e-6)


def test_a_span_is_cropped_and_is_zero_past_the_lines_end():
    weights = interpolation.bilinear_weights(4, 4, start=0.5, stop=1.5)
    assert (weights @ [1, 2, 3, 4]).tolist() == [3, 4, 0, 0]


@pytest.mark.parametrize(("old", "new"), SIZES)
def test_antialiased_weights_equal_pillows(old, new):
    expected = Image.fromarray(line(old)[None]).resize((new, 1), Image.Resampling.BILINEAR)
    weights = interpolation.antialiased_weights(old, new)
    np.testing.assert_allclose(weights @ line(old), np.asarray(expected)[0], atol=1e-6)


def test_a_longer_extent_continues_the_last_pixel():
    weights = interpolation.antialiased_weights(3, 6, extent=2)
    assert (weights @ [1, 2, 3]).tolist() == [1, 2, 3, 3, 3, 3]


@pytest.mark.parametrize(("old", "new"), SIZES)
def test_align_corners_weights_equal_scipys_zoom_of_the_pixel_centres(old, new):
    expected = ndimage.zoom(line(old), new / old, order=1, mode="nearest")
    weights = interpolation.align_corners_weights(old, new)
    np.testing.assert_allclose(weights @ line(old), expected, atol=1e-6)


def test_sampling_weights_equal_numpys_interpolation():
    coordinates = np.array([0, 0.25, 3.9, 2, 5])
    expected = np.interp(coordinates, np.arange(6), line(6))
    np.testing.assert_allclose(interpolation.sampling_weights(coordinates, 6) @ line(6), expected)


def test_the_kernel_can_be_traced():
    kernel = jax.jit(lambda distances: interpolation.triangle_kernel(distances, width=2))
    assert kernel(np.array([-3.0, -1, 0, 0.5])).tolist() == [0, 0.5, 1, 0.75]
