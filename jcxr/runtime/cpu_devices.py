"""Splits the CPU into several JAX devices."""

import contextlib
import os

import jax


def split_cpu(device_count: int) -> None:
    """Makes JAX present the CPU as `device_count` devices, if it still can.

    A core that takes its own films through the whole network keeps them in its own cache, which
    is faster than dividing every small operation among the cores.

    Nothing changes if the user has set the number, or if this process has used JAX already.
    """
    is_set_by_flag = "xla_force_host_platform_device_count" in os.environ.get("XLA_FLAGS", "")
    is_set_by_config = jax.config.values["jax_num_cpu_devices"] >= 0
    if is_set_by_flag or is_set_by_config:
        return
    with contextlib.suppress(RuntimeError):  # JAX refuses once its backends have started.
        jax.config.update("jax_num_cpu_devices", device_count)
