from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jcxr.ops import platforms, products

pytestmark = pytest.mark.usefixtures("on_cpu")

RNG = np.random.default_rng(0)
QKV = RNG.standard_normal((3, 2, 5, 2, 8), np.float32)


def rounded(x):
    return x.astype(jnp.bfloat16).astype(np.float32)


def test_bfloat16_products_and_their_gradients_are_summed_in_float32():
    x, kernel, grad = (RNG.standard_normal(s, np.float32) for s in ((6, 300), (300, 4), (6, 4)))

    @jax.jit
    def all_three(x, kernel):
        y, backward = jax.vjp(lambda *operands: products.dense(*operands, jnp.bfloat16), x, kernel)
        return y, *backward(grad)

    a, b, g = map(rounded, (x, kernel, grad))
    for found, expected in zip(all_three(x, kernel), (a @ b, g @ b.T, a.T @ g), strict=True):
        assert found.dtype == np.float32
        np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [("avx2 avx512f", jnp.float32), ("avx2 avx512_bf16", jnp.bfloat16), (None, jnp.float32)],
)
def test_a_cpu_multiplies_in_bfloat16_only_if_it_has_the_instructions(
    flags, expected, tmp_path, monkeypatch
):
    if flags:
        (tmp_path / "cpuinfo").write_text(f"flags\t\t: fpu {flags}\n")
    monkeypatch.setattr(platforms, "_CPU_INFO", tmp_path / "cpuinfo")
    monkeypatch.setattr(platforms, "_cpu_has_bfloat16", platforms._cpu_has_bfloat16.__wrapped__)
    with jax.default_matmul_precision("default"):
        assert platforms.product_dtype(jnp.float32, train=True) == expected
    with jax.default_matmul_precision("highest"):
        assert platforms.product_dtype(jnp.float32, train=True) == jnp.float32


@pytest.mark.parametrize(
    ("capability", "train", "expected"),
    [
        ("9.0", False, jnp.bfloat16),
        ("12.0", False, jnp.bfloat16),
        ("9.0", True, jnp.float32),
        ("7.5", False, jnp.float32),
        ("gfx942", False, jnp.float32),
    ],
)
def test_a_gpu_narrows_float32_only_to_predict(capability, train, expected, monkeypatch):
    device = SimpleNamespace(compute_capability=capability)
    monkeypatch.setattr(platforms, "default_platform", lambda: "gpu")
    monkeypatch.setattr(platforms, "prediction_devices", lambda: [device])
    with jax.default_matmul_precision("default"):
        assert platforms.product_dtype(jnp.float32, train=train) == expected
        assert platforms.product_dtype(jnp.bfloat16, train=train) == jnp.bfloat16


def test_attention_equals_jaxs():
    expected = jax.jit(jax.nn.dot_product_attention)(*QKV)
    np.testing.assert_allclose(jax.jit(products.attention)(*QKV), expected, atol=1e-5)


@pytest.mark.parametrize("cudnn", ["sound", "missing", "wrong"])
def test_a_gpu_takes_flash_attention_only_if_it_passes_a_trial(cudnn, monkeypatch):
    """XLA's attention stands in for cuDNN's, and like it refuses an odd number of tokens."""
    xlas, calls = jax.nn.dot_product_attention, []

    def stand_in(queries, keys, values, implementation, **lengths):
        calls.append(len(queries))
        if cudnn == "missing" or queries.shape[1] % 2:
            raise NotImplementedError
        return xlas(queries, keys, values, **lengths if cudnn == "sound" else {})

    expected = jax.jit(products.attention)(*QKV)
    monkeypatch.setattr(platforms, "default_platform", lambda: "gpu")
    monkeypatch.setattr(jax.nn, "dot_product_attention", stand_in)
    monkeypatch.setattr(products, "_has_flash_attention", products._has_flash_attention.__wrapped__)
    step = jax.pmap(lambda qkv: products.attention(*qkv), devices=jax.devices("cpu")[:1])
    found = np.float32(step(QKV[None].astype(jnp.bfloat16)))[0]
    np.testing.assert_allclose(found, expected, atol=0.03)
    assert calls == ([1, 2] if cudnn == "sound" else [1])
