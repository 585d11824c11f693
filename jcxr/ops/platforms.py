"""Makes the choices that depend on the platform: devices, precision and compiler options."""

import contextlib
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp

_SMALL_STEP_PIXELS = 2**16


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
