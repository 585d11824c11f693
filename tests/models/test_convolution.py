import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import signal

from jcxr.models import convolution


def value_and_gradients(function, x, kernel, g):
    y, backward = jax.vjp(function, x, kernel)
    return y, *backward(g)


@pytest.mark.parametrize(
    ("shape", "size", "features"),
    [
        ((2, 16, 16, 16), 3, 24),  # Small.
        ((2, 64, 64, 32), 3, 32),
        ((3, 41, 83, 32), 3, 16),  # Neither side is a whole number of tiles.
        ((2, 175, 175, 16), 3, 32),  # Several strips, the last one short.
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
    compare = jax.jit(value_and_gradients, static_argnums=0)
    pairs = zip(
        compare(convolution.tuned, *arrays), compare(convolution.plain, *arrays), strict=True
    )
    for ours, plain in pairs:
        np.testing.assert_allclose(ours, plain, atol=5e-5 * np.abs(plain).max())


def test_tuned_equals_scipy():
    rng = np.random.default_rng(0)
    x, kernel = (rng.standard_normal(s, np.float32) for s in ((1, 130, 131, 16), (3, 3, 16, 16)))
    expected = sum(signal.correlate2d(x[0, ..., c], kernel[..., c, 5], "same") for c in range(16))
    np.testing.assert_allclose(
        jax.jit(convolution.tuned)(x, kernel)[0, ..., 5], expected, atol=5e-4
    )


@pytest.mark.parametrize(("platform", "convolutions"), [("cpu", 0), ("cuda", 3), ("tpu", 3)])
def test_accelerators_keep_xlas_convolution(platform, convolutions):
    x, kernel = jnp.zeros((1, 128, 128, 16)), jnp.zeros((3, 3, 16, 16))
    step = jax.jit(lambda *arrays: value_and_gradients(convolution.tuned, *arrays))
    program = jax.export.export(step, platforms=[platform])(x, kernel, x).mlir_module()
    assert program.count("stablehlo.convolution") == convolutions
    assert ("stablehlo.while" in program) == (platform == "cpu")
