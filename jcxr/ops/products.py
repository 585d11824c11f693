"""Implements a transformer's matrix products and attention, in bfloat16 where that is faster.

Sums are float32 everywhere. Under `jax.default_matmul_precision("highest")`, float32 is never
narrowed, and the program holds only operations that ONNX has.
"""

import functools
import logging
import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jcxr.ops import platforms
from jcxr.runtime.parallel import in_background

logger = logging.getLogger(__name__)


def dense(x: jax.Array, kernel: jax.Array, dtype: Any) -> jax.Array:
    """Multiplies `x` (..., C) by `kernel` (C, D), after rounding both to `dtype`.

    Args:
        dtype: from `platforms.product_dtype`.

    Returns:
        (..., D), in `dtype` on an accelerator. On a CPU it is float32, for XLA is several times
        slower there with a bfloat16 result.
    """
    rows = x.reshape(-1, x.shape[-1])
    if dtype == jnp.bfloat16 and platforms.default_platform() == "cpu":
        y = _bfloat16_product(rows.astype(jnp.float32), kernel)
    else:
        y = rows.astype(dtype) @ kernel.astype(dtype)
    return y.reshape(*x.shape[:-1], -1)


def attention(queries: jax.Array, keys: jax.Array, values: jax.Array) -> jax.Array:
    """Returns softmax(Q K^T / sqrt(D)) V for each head, with the softmax in float32.

    The operands and the result are (N, tokens, heads, D). In bfloat16 on an NVIDIA GPU it is
    cuDNN's flash attention, which never stores the scores of all pairs of tokens.
    """
    on_gpu = queries.dtype == jnp.bfloat16 and platforms.default_platform() == "gpu"
    if on_gpu and _has_flash_attention(queries.shape[1:]):
        return _flash_attention(queries, keys, values)
    scaled = queries * (1 / math.sqrt(queries.shape[-1]))
    q, k, v = (x.swapaxes(1, 2) for x in (scaled, keys, values))
    scores = jnp.matmul(q, k.swapaxes(2, 3), preferred_element_type=jnp.float32)
    return (jax.nn.softmax(scores).astype(v.dtype) @ v).swapaxes(1, 2)


def _flash_attention(queries: jax.Array, keys: jax.Array, values: jax.Array) -> jax.Array:
    return jax.nn.dot_product_attention(queries, keys, values, implementation="cudnn")


@functools.cache
def _has_flash_attention(shape: tuple[int, ...]) -> bool:
    """Tries to compile cuDNN's attention and its gradients, for one film's (tokens, heads, D)."""

    def gradients(x: jax.Array) -> Any:
        y, backward = jax.vjp(_flash_attention, x, x, x)
        return backward(y)

    def compile_gradients() -> None:
        jax.jit(gradients).lower(jax.ShapeDtypeStruct((1, *shape), jnp.bfloat16)).compile()

    try:
        in_background(compile_gradients).result()  # Another thread is outside the caller's `pmap`.
    except Exception as error:  # The GPU, cuDNN, JAX and XLA each refuse in their own way.
        logger.info("Attention runs without cuDNN, and so more slowly (%.200s).", error)
        return False
    return True


def _summed_in_float32(a: jax.Array, b: jax.Array, axes: tuple[int, int]) -> jax.Array:
    """Contracts one axis of the matrix `a` with one of `b`."""
    numbers = ((axes[0],), (axes[1],)), ((), ())
    return lax.dot_general(a, b, numbers, preferred_element_type=jnp.float32)


@jax.custom_vjp
def _bfloat16_product(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """Multiplies float32 matrices as bfloat16 ones, and likewise for both gradients.

    JAX's own gradients would multiply a float32 matrix by a bfloat16 one, at float32's rate.
    """
    return _product_forward(x, kernel)[0]


def _product_forward(x: jax.Array, kernel: jax.Array) -> tuple[jax.Array, Any]:
    x, kernel = x.astype(jnp.bfloat16), kernel.astype(jnp.bfloat16)
    return _summed_in_float32(x, kernel, (1, 0)), (x, kernel)


def _product_backward(operands: Any, grad_output: jax.Array) -> tuple[jax.Array, jax.Array]:
    x, kernel = operands
    grad = grad_output.astype(jnp.bfloat16)
    return _summed_in_float32(grad, kernel, (1, 1)), _summed_in_float32(x, grad, (0, 0))


_bfloat16_product.defvjp(_product_forward, _product_backward)
