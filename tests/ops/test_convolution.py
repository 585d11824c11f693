from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import signal

from jcxr.ops import convolution, taps
from jcxr.ops.taps import Spacing
from jcxr.runtime import parallel


def value_and_gradients(function, x, kernel, grad_output):
    y, backward = jax.vjp(function, x, kernel)
    return y, *backward(grad_output)


def assert_same(ours, theirs, *arrays):
    compute = jax.jit(value_and_gradients, static_argnums=0)
    for a, b in zip(compute(ours, *arrays), compute(theirs, *arrays), strict=True):
        np.testing.assert_allclose(a, b, atol=5e-5 * np.abs(b).max())


@pytest.mark.parametrize(
    ("shape", "size", "features"),
    [
        ((2, 16, 16, 24), 3, 32),  # Small.
        ((2, 64, 64, 32), 3, 32),
        ((3, 41, 83, 32), 3, 24),  # Neither side is a whole number of tiles.
        ((2, 175, 175, 24), 3, 32),  # Several strips, the last one short.
        ((1, 1, 2, 16), 3, 16),
        ((2, 9, 7, 3), 3, 32),
        ((2, 9, 7, 32), 3, 4),
        ((2, 9, 7, 32), 1, 16),
        ((2, 9, 7, 16), 5, 16),
        ((2, 99, 97, 16), 5, 16),
    ],
)
def test_tuned_equals_plain_autodiff(shape, size, features):
    rng = np.random.default_rng(0)
    shapes = shape, (size, size, shape[-1], features), (*shape[:3], features)
    arrays = [rng.standard_normal(s, np.float32) for s in shapes]
    assert_same(convolution.tuned, convolution.plain, *arrays)


@pytest.mark.parametrize(
    ("shape", "size", "features", "stride", "dilation"),
    [
        ((2, 67, 130, 3), 7, 16, 2, 1),
        ((2, 33, 32, 16), 3, 24, 2, 1),
        ((2, 9, 8, 16), 3, 128, 2, 1),  # im2col.
        ((2, 9, 8, 16), 1, 8, 2, 1),
        ((1, 67, 64, 32), 3, 8, 1, 3),
        ((1, 35, 33, 96), 3, 96, 1, 4),  # A mosaic, with sides that the dilation does not divide.
        ((2, 4, 4, 8), 3, 128, 1, 6),  # Most taps meet only zeros.
        ((2, 9, 7, 8), 2, 32, 1, 1),
    ],
)
def test_strided_dilated_and_even_kernels_too(shape, size, features, stride, dilation):
    rng, spacing = np.random.default_rng(0), Spacing(stride, dilation)
    x, kernel = (
        rng.standard_normal(s, np.float32) for s in (shape, (size, size, shape[3], features))
    )
    tuned, plain = (partial(f, spacing=spacing) for f in (convolution.tuned, convolution.plain))
    assert_same(tuned, plain, x, kernel, rng.standard_normal(plain(x, kernel).shape, np.float32))


@pytest.mark.parametrize("dilation", [1, 6])
def test_depthwise_equals_a_grouped_convolution(dilation):
    def grouped(x, kernel):
        numbers = ("NHWC", "HWIO", "NHWC")
        return jax.lax.conv_general_dilated(
            x, kernel, (1, 1), "SAME", None, (dilation,) * 2, numbers, 5
        )

    rng, shapes = np.random.default_rng(0), ((2, 19, 11, 5), (3, 3, 1, 5), (2, 19, 11, 5))
    ours = partial(taps.depthwise, spacing=Spacing(1, dilation))
    assert_same(ours, grouped, *(rng.standard_normal(shape, np.float32) for shape in shapes))


def test_gradients_have_the_same_bits_however_processes_divide_the_devices(monkeypatch):
    rng, shapes = np.random.default_rng(0), ((1, 160, 160, 32), (3, 3, 32, 32), (1, 160, 160, 32))
    arrays = [rng.standard_normal(shape, np.float32) for shape in shapes]
    monkeypatch.setattr(parallel, "cores", lambda: 2)
    monkeypatch.setattr(jax, "device_count", lambda: 2)

    def in_a_process_of(devices):
        monkeypatch.setattr(jax, "local_device_count", lambda: devices)
        return jax.jit(partial(value_and_gradients, convolution.tuned))(*arrays)

    for a, b in zip(in_a_process_of(1), in_a_process_of(2), strict=True):
        np.testing.assert_array_equal(a, b)


@pytest.mark.parametrize("spacing", [Spacing(stride=2), Spacing(dilation=2)])
def test_a_grey_image_is_convolved_as_its_standardised_rgb_copy(spacing):
    rng = np.random.default_rng(0)
    grey = rng.random((2, 13, 10, 1), np.float32)
    kernel = rng.standard_normal((7, 7, 3, 4), np.float32)
    mean, std = rng.random((2, 3), np.float32) + 0.2
    ours = convolution.convolve_grey_as_rgb(
        grey, kernel, spacing, mean=mean, std=std, dtype=np.float32, train=False
    )
    expected = convolution.plain((grey - mean) / std, kernel, spacing)
    np.testing.assert_allclose(ours, expected, atol=1e-4)


def test_tuned_equals_scipy():
    rng = np.random.default_rng(0)
    x, kernel = (rng.standard_normal(s, np.float32) for s in ((1, 130, 131, 24), (3, 3, 24, 24)))
    expected = sum(signal.correlate2d(x[0, ..., c], kernel[..., c, 5], "same") for c in range(24))
    np.testing.assert_allclose(
        jax.jit(convolution.tuned)(x, kernel)[0, ..., 5], expected, atol=5e-4
    )


@pytest.mark.parametrize(("platform", "convolutions"), [("cpu", 0), ("cuda", 3), ("tpu", 3)])
def test_accelerators_keep_xlas_convolution(platform, convolutions):
    x, kernel = jnp.zeros((1, 128, 128, 24)), jnp.zeros((3, 3, 24, 24))
    step = jax.jit(lambda *arrays: value_and_gradients(convolution.tuned, *arrays))
    program = jax.export.export(step, platforms=[platform])(x, kernel, x).mlir_module()
    assert program.count("stablehlo.convolution") == convolutions
    assert ("stablehlo.while" in program) == (platform == "cpu")
