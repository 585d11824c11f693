"""Runs `jcxr train` with the given flags, and reports its time, peak memory and wait for input.

    python benchmarks/training.py --config xraynet2 --data DIR --config.train.steps=200
    python benchmarks/training.py --films 100000 --config xraynet2 --config.train.steps=200

`--films` generates that many small films of random blobs, to show how a run grows with its data.
"""

import argparse
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from jcxr.training.logs import read_log


def generate(folder: Path, count: int) -> None:
    """Writes a data set of `count` films of random blobs, 64 pixels a side.

    Val and test have 100 films each, or a third of the films if that is fewer.
    """
    rng = np.random.default_rng(0)
    for kind in ("images", "masks/blob"):
        (folder / kind).mkdir(parents=True)
    for index in range(count):
        coarse = Image.fromarray(rng.integers(256, size=(6, 6), dtype=np.uint8))
        film = coarse.resize((64, 64))
        film.save(folder / "images" / f"{index}.png", compress_level=1)
        Image.fromarray(np.asarray(film) > 160).save(folder / "masks/blob" / f"{index}.png")
    held_out = min(100, count // 3)
    splits = ["val"] * held_out + ["test"] * held_out + ["train"] * (count - 2 * held_out)
    rows = (f"{index},{split}\n" for index, split in enumerate(splits))
    (folder / "cases.csv").write_text("id,split\n" + "".join(rows))


def main(argv: Sequence[str] | None = None) -> None:
    """Trains in a new process, and prints one line of figures after its output."""
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--films", type=int)
    args, flags = parser.parse_known_args(argv)
    with tempfile.TemporaryDirectory() as scratch:
        data, run = Path(scratch, "data"), Path(scratch, "run")
        if args.films:
            generate(data, args.films)
            flags.append(f"--data={data}")
        start = time.monotonic()
        subprocess.run([sys.executable, "-m", "jcxr.main", *flags, f"--workdir={run}"], check=True)
        seconds = time.monotonic() - start
        rows = [row for row in read_log(run) if "train/loss" in row][1:]  # The first compiles.
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e9
    rate = statistics.harmonic_mean(row["train/films_per_second"] for row in rows)
    wait = statistics.mean(row["train/input_wait"] for row in rows)
    print(f"{seconds:.0f} s, {peak:.1f} GB at the peak, {rate:.1f} films/s, {wait:.1%} input wait")


if __name__ == "__main__":
    main()
