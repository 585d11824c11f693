"""Process-wide settings that make JAX fast. Whatever the user has set already is kept."""

import contextlib
import ctypes
import os
import platform
from pathlib import Path

import jax


def cache_compilations() -> None:
    """Keeps compiled programs between processes, in the user's cache folder."""
    if jax.config.values["jax_compilation_cache_dir"] is not None:
        return
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "jcxr" / "xla"
    with contextlib.suppress(OSError):  # A read-only home costs only time.
        folder.mkdir(parents=True, exist_ok=True)
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)


def return_freed_memory() -> None:
    """Compiling frees half a gigabyte in small pieces, which glibc would keep and never use."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def split_cpu(devices: int) -> None:
    """Presents the CPU as several devices.

    A core that takes its own films through the whole network keeps them in its own cache, which
    is faster than sharing out every small operation.
    """
    chosen = "xla_force_host_platform_device_count" in os.environ.get("XLA_FLAGS", "")
    if not chosen and jax.config.values["jax_num_cpu_devices"] < 0:
        with contextlib.suppress(RuntimeError):  # The caller has started JAX already.
            jax.config.update("jax_num_cpu_devices", devices)
