"""Runs jcxr's side, which is that of `benchmarks.parts` on whichever platform JAX is given."""

import sys

from benchmarks.parts.jax_side import prediction, step
from benchmarks.parts.subjects import serve
from jcxr.ops import platforms
from jcxr.runtime.compilation_cache import cache_compilations
from jcxr.training import data_parallel


def main(setting: str, batch_size: int) -> None:
    """Answers the benchmark's requests until standard input ends."""
    cache_compilations()
    data_parallel.choose_devices(batch_size)
    if setting == "gpu" and platforms.default_platform() != "gpu":
        sys.exit("JAX finds no GPU. Install jcxr[cuda].")
    serve({"step": step, "prediction": prediction})


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
