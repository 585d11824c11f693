"""Splits the CPU into several JAX devices."""

import contextlib
import os

import jax


def split_cpu(devices: int) -> None:
    """Presents the CPU as several devices.

    A core that takes its own films through the whole network keeps them in its own cache, which
    is faster than sharing out every small operation.
    """
    chosen = "xla_force_host_platform_device_count" in os.environ.get("XLA_FLAGS", "")
    if not chosen and jax.config.values["jax_num_cpu_devices"] < 0:
        with contextlib.suppress(RuntimeError):  # The caller has started JAX already.
            jax.config.update("jax_num_cpu_devices", devices)
