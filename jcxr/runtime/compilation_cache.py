"""Turns on JAX's persistent compilation cache."""

import contextlib
import os
from pathlib import Path

import jax


def cache_compilations() -> None:
    """Keeps compiled programs between processes, in the user's cache folder.

    A folder that the user has given to JAX already is left in force.
    """
    if jax.config.values["jax_compilation_cache_dir"] is not None:
        return
    cache_home = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    folder = Path(cache_home, "jcxr", "xla")
    with contextlib.suppress(OSError):  # A read-only home costs only time.
        folder.mkdir(parents=True, exist_ok=True)
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
