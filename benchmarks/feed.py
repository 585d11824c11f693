"""How many training films a second the input pipeline supplies, with nothing to consume them.

    python -m benchmarks.feed DIR
    taskset -c 0 python -m benchmarks.feed DIR    on one core

A film comes from the run's cache on disk, and is augmented and batched.
"""

import argparse
import functools
import tempfile
import time
from pathlib import Path

from jcxr import config as configs
from jcxr.config.files import split_spec
from jcxr.data import pipeline
from jcxr.data.cache import Cache
from jcxr.data.examples import make_example
from jcxr.data.folder import load_datasets
from jcxr.imaging import geometry
from jcxr.runtime.parallel import cores
from jcxr.workflows.train import recipe
from jcxr.workflows.train.dataset import choose_structures

SPECS = "compact:quick,compact,default,xraynet:paper,rngunet:paper,pdnet:paper"


def rate(spec, cases, folder, count):
    config = configs.load(*split_spec(spec))
    config.train.batch_size = 17
    network = recipe.make_network(config, choose_structures(cases, (), (), {}))
    shape = (config.data.size,) * 2

    def view(film):
        return (slice(None), slice(None)), geometry.resize(film.pixels, shape)

    make = functools.partial(make_example, view=view, structures=network.structures)
    cache = Cache(folder, make, spec)
    for case in cases:
        cache.add(case)
    batches = recipe.make_batches(config, network, cases, cache.get)
    start = time.monotonic()
    films = sum(len(batch.image) for batch in pipeline.prefetch(batches[:count]))
    return config.data.size, films / (time.monotonic() - start)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--configs", default=SPECS)
    parser.add_argument("--batches", type=int, default=100)
    args = parser.parse_args()
    cases = load_datasets([args.data])
    for spec in args.configs.split(","):
        with tempfile.TemporaryDirectory() as scratch:
            size, films = rate(spec, cases, Path(scratch), args.batches)
        print(f"{spec:16}{size:4} pixels {films:7,.0f} films/s with {cores()} cores", flush=True)


if __name__ == "__main__":
    main()
