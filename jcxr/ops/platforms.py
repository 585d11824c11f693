"""Makes the choices that depend on the platform: devices, precision and compiler options."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jcxr.runtime.parallel import cores

_SMALL_STEP_PIXELS = 2**16
_BATCH_PIXELS = 2**20  # Of a batch for prediction.
_MAX_BATCH_SIZE = 8
_EXACT = ("highest", "float32")  # JAX's matmul precisions that rule bfloat16 out.
_CPU_INFO = Path("/proc/cpuinfo")
_BFLOAT16_FLAGS = frozenset({"avx512_bf16", "amx_bf16"})
_FIRST_BFLOAT16_GPU = 8.0  # The compute capability of NVIDIA's Ampere.


def default_platform() -> str:
    """Returns the platform of the user's `jax.default_device`, or else JAX's own choice.

    This may start JAX's backends.
    """
    device = jax.default_device.value
    if device is None:
        return jax.default_backend()
    return device if isinstance(device, str) else device.platform


def prediction_devices() -> list[jax.Device]:
    """Lists the user's default device, or every local accelerator, or else one CPU device.

    Threads can share the cores of a CPU, so more of its devices would only compile more programs.
    """
    if isinstance(jax.default_device.value, jax.Device):
        return [jax.default_device.value]
    platform = default_platform()
    devices = jax.local_devices(backend=platform)
    return devices[:1] if platform == "cpu" else devices


def compute_dtype(precision: str, device: jax.Device) -> Any:
    """Returns the dtype of the activations on `device`.

    Args:
        precision: a dtype's name, or `auto` for float32 on a CPU and bfloat16 on an accelerator.
    """
    if precision != "auto":
        return jnp.dtype(precision)
    return jnp.float32 if device.platform == "cpu" else jnp.bfloat16


class PredictionPlan(NamedTuple):
    """Says how a device is to predict. It holds all that the traced program depends on.

    Attributes:
        kind: the device's model.
        dtype: the name of that of the activations.
        product_dtype, precision: the names of `product_dtype`, and of JAX's matmul precision.
        batch_size: the films in each batch.
        batches_at_once: how many batches it may be given at a time.
    """

    kind: str
    dtype: str
    product_dtype: str
    precision: str | None
    batch_size: int
    batches_at_once: int


def plan_prediction(device: jax.Device, size: int) -> PredictionPlan:
    """Chooses the precision and the batches with which `device` predicts images of side `size`.

    Each core of a CPU takes one film in float32. An accelerator takes batches, in bfloat16 if it
    has that, and is sent one while it works on another.
    """
    products = jnp.dtype(product_dtype(jnp.float32, train=False)).name
    precision = jax.default_matmul_precision.value
    if device.platform == "cpu":
        return PredictionPlan(device.device_kind, "float32", products, precision, 1, cores())
    is_narrow = products == "bfloat16" or (device.platform == "tpu" and precision not in _EXACT)
    batch_size = min(max(_BATCH_PIXELS // size**2, 1), _MAX_BATCH_SIZE)
    dtype = "bfloat16" if is_narrow else "float32"
    return PredictionPlan(device.device_kind, dtype, products, precision, batch_size, 2)


def export(function: Callable[..., Any], device: jax.Device, *arguments: Any) -> Any:
    """Traces `function` for `device`, as a `jax.export.Exported`."""
    names = ["cpu"] if device.platform == "cpu" else None  # JAX knows its accelerator's name.
    return jax.export.export(jax.jit(function), platforms=names)(*arguments)


def product_dtype(dtype: Any, *, train: bool) -> Any:
    """Returns the dtype to which the operands of a transformer's matrix products are rounded.

    Float32 is narrowed to bfloat16 on a CPU that has instructions for it, and for prediction on
    such a GPU. It never is under `jax.default_matmul_precision("highest")`.

    Args:
        dtype: that of the network's activations.
        train: whether it is for a training step. On an accelerator, that is in float32 only if the
            user asked for it.
    """
    if dtype != jnp.float32 or jax.default_matmul_precision.value in _EXACT:
        return dtype
    if default_platform() == "cpu":
        is_faster = _cpu_has_bfloat16()
    else:
        capability = getattr(prediction_devices()[0], "compute_capability", "")
        is_nvidias = capability.replace(".", "", 1).isdecimal()
        is_faster = not train and is_nvidias and float(capability) >= _FIRST_BFLOAT16_GPU
    return jnp.bfloat16 if is_faster else dtype


@functools.cache
def _cpu_has_bfloat16() -> bool:
    """Says whether Linux lists x86's instructions for bfloat16 products among the CPU's."""
    try:
        return not _BFLOAT16_FLAGS.isdisjoint(_CPU_INFO.read_text().split())
    except OSError:
        return False


def compiler_options(device: jax.Device, pixels: int) -> dict[str, Any] | None:
    """Returns the XLA options for a training step on `device`, or None for XLA's defaults.

    On a CPU, a small step hides its waits by running operations concurrently, and a large one is
    scheduled to save memory.

    Args:
        pixels: the number of input pixels in this process's part of one microbatch.
    """
    if device.platform != "cpu":
        return None
    aim = "CONCURRENCY" if pixels <= _SMALL_STEP_PIXELS else "MEMORY"
    return {
        "xla_cpu_scheduler_type": f"CPU_SCHEDULER_TYPE_{aim}_OPTIMIZED",
        "xla_backend_optimization_level": 1,  # Higher ones compile for longer, and run no faster.
    }


@contextlib.contextmanager
def without_x64() -> Iterator[None]:
    """Makes JAX default to 32-bit types on this thread, whatever `jax_enable_x64` says.

    A user's setting then changes neither dtypes nor random draws. It also works as a decorator.
    """
    with jax.enable_x64(False):
        yield
