"""Turns on JAX's persistent compilation cache."""

import jax

from jcxr.runtime.user_cache import cache_folder


def cache_compilations() -> None:
    """Keeps compiled programs between processes, in the user's cache folder.

    A folder that the user has given to JAX already is left in force.
    """
    if jax.config.values["jax_compilation_cache_dir"] is None and (folder := cache_folder("xla")):
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
