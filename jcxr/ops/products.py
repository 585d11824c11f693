"""Implements a transformer's matrix products and attention, in bfloat16 where that is faster.

Sums are float32 everywhere. Under `jax.default_matmul_precision("highest")`, float32 is never
narrowed, and the program holds only operations that ONNX has.
"""

import functools
import logging
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jcxr.ops import platforms
from jcxr.runtime.parallel import in_background

logger = logging.getLogger(__name__)

_MAX_FLASH_ERROR = 0.05  # Rounding to bfloat16 gives about a tenth of this.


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
    return _plain_attention(queries, keys, values)


def _plain_attention(queries: jax.Array, keys: jax.Array, values: jax.Array) -> jax.Array:
    scaled = queries * (1 / math.sqrt(queries.shape[-1]))
    q, k, v = (x.swapaxes(1, 2) for x in (scaled, keys, values))
    scores = jnp.matmul(q, k.swapaxes(2, 3), preferred_element_type=jnp.float32)
    return (jax.nn.softmax(scores).astype(v.dtype) @ v).swapaxes(1, 2)


def _flash_attention(queries: jax.Array, keys: jax.Array, values: jax.Array) -> jax.Array:
    """Calls cuDNN. JAX has its gradients only for an even number of tokens, so one may be added."""
    attend = functools.partial(jax.nn.dot_product_attention, implementation="cudnn")
    n, tokens, _, _ = queries.shape
    if tokens % 2 == 0:
        return attend(queries, keys, values)
    q, k, v = (jnp.pad(x, ((0, 0), (0, 1), (0, 0), (0, 0))) for x in (queries, keys, values))
    return attend(q, k, v, key_value_seq_lengths=jnp.full(n, tokens, jnp.int32))[:, :tokens]


@functools.cache
def _has_flash_attention(shape: tuple[int, ...]) -> bool:
    """Says whether cuDNN's attention works here, by a trial on (tokens, heads, D) of one film."""
    try:
        # Another thread is outside the program that the caller is tracing.
        in_background(functools.partial(_try_flash_attention, shape)).result()
    except Exception as error:  # The GPU, cuDNN, JAX and XLA each refuse in their own way.
        logger.warning("Attention runs without cuDNN, and so more slowly (%.200s).", error)
        return False
    return True


def _try_flash_attention(shape: tuple[int, ...]) -> None:
    """Raises an error unless cuDNN gives the results and the gradients of plain attention."""

    def with_gradients(attend: Callable[..., jax.Array], inputs: jax.Array) -> jax.Array:
        queries, keys, values, grad_output = inputs
        y, backward = jax.vjp(attend, queries, keys, values)
        return jnp.stack([y, *backward(grad_output)]).astype(jnp.float32)

    @jax.jit
    def relative_error(inputs: jax.Array) -> jax.Array:
        expected = with_gradients(_plain_attention, inputs)
        difference = with_gradients(_flash_attention, inputs) - expected
        return jnp.linalg.norm(difference) / jnp.linalg.norm(expected)

    inputs = np.random.default_rng(0).standard_normal((4, 1, *shape)).astype(jnp.bfloat16)
    if not relative_error(inputs) < _MAX_FLASH_ERROR:
        raise ArithmeticError("its results are wrong")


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
