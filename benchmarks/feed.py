"""Measures the training films a second that the input pipeline supplies, with no consumer.

    python -m benchmarks.feed DIR
    taskset -c 0 python -m benchmarks.feed DIR    on one core

A film comes from the run's cache on disk, and is augmented and batched.
"""

import argparse
import functools
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

import jcxr
from jcxr.data import pipeline
from jcxr.data.cache import Cache
from jcxr.data.case import Case
from jcxr.data.examples import make_example
from jcxr.data.folder import load_datasets
from jcxr.imaging import geometry
from jcxr.inference.preprocessor import NetworkInput
from jcxr.runtime.parallel import cores
from jcxr.workflows.train import recipe
from jcxr.workflows.train.dataset import choose_structures

SPECS = "compact:quick,compact,default,xraynet:paper,rngunet:paper,pdnet:paper"


def rate(spec: str, cases: Sequence[Case], folder: Path, count: int) -> tuple[int, float]:
    """Returns a config's image side, and the films a second of `count` of its batches.

    Args:
        spec: the config's `NAME[:PRESET]`.
        folder: for the cache, which is filled before the clock starts.
    """
    config = jcxr.get_config(spec)
    config.train.batch_size = 17
    network = recipe.make_network(config, choose_structures(cases, (), (), (), {}))
    shape = (config.data.size,) * 2

    def preprocess(film: jcxr.Film) -> NetworkInput:
        return NetworkInput(np.s_[:, :], geometry.resize(film.pixels, shape))

    make = functools.partial(make_example, preprocess=preprocess, structures=network.structures)
    cache = Cache(folder, make, spec)
    for case in cases:
        cache.add(case)
    batches = recipe.make_batches(config, network, cases, cache.get)
    start = time.monotonic()
    films = sum(len(batch.image) for batch in pipeline.prefetch(batches[:count]))
    return config.data.size, films / (time.monotonic() - start)


def main(argv: Sequence[str] | None = None) -> None:
    """Prints a line for each config."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--configs", default=SPECS)
    parser.add_argument("--batches", type=int, default=100)
    args = parser.parse_args(argv)
    cases = load_datasets([args.data])
    for spec in args.configs.split(","):
        with tempfile.TemporaryDirectory() as scratch:
            size, films = rate(spec, cases, Path(scratch), args.batches)
        print(f"{spec:16}{size:4} pixels {films:7,.0f} films/s with {cores()} cores", flush=True)


if __name__ == "__main__":
    main()
