"""Times whole processes from files to masks on disk: jcxr, TorchXRayVision, and no network at all.

python -m benchmarks.predict FILMS --torch-python .venv-peer/bin/python
python -m benchmarks.predict FILMS --scale 10000      jcxr alone, with its peak memory
"""

import argparse
import collections
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

import jcxr
from benchmarks.allocators import KEEP_MEMORY
from benchmarks.forms import write_dicom
from jcxr.imaging.geometry import resize

PIPELINE = Path(__file__).with_name("pipeline.py")
KINDS = ["png", "dcm"]


def make_films(sources: Sequence[Path], folder: Path, kind: str, count: int) -> Path:
    """Writes `count` films of the `kind` "png" or "dcm" into a new `folder`, and returns it.

    DICOMs differ in size, as an archive's do. Past the sources' number, films are links.
    """
    folder.mkdir()
    for index in range(count):
        path = folder / f"{index:05}.{kind}"
        if index >= len(sources):
            path.hardlink_to(folder / f"{index % len(sources):05}.{kind}")
            continue
        pixels = jcxr.read(sources[index]).pixels
        if kind == "png":
            Image.fromarray(np.rint(255 * resize(pixels, (512, 512))).astype(np.uint8)).save(path)
        else:
            large = resize(pixels, (3000 + index % 50, 3000 - index % 50))
            write_dicom(path, (4095 * large).astype(np.uint16), WindowCenter=2048, WindowWidth=4096)
    return folder


def run(command: Sequence[str | Path], variables: dict[str, str]) -> tuple[float, float]:
    """Runs a command with a new output folder, and returns its seconds and peak gigabytes."""
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        process = subprocess.Popen(
            [*command, Path(folder, "out")],
            env=os.environ | variables,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0, command
        return time.perf_counter() - start, usage.ru_maxrss / 2**20


def compare(
    films: Path, count: int, args: argparse.Namespace
) -> dict[str, list[tuple[float, float]]]:
    """Returns what `run` gives for each contender in each turn. Several films get one turn.

    Args:
        films: a folder of `count` films.
    """
    ours: list[str | Path] = [Path(sys.executable).with_name("jcxr"), "predict", films, "--out"]
    jobs: dict[str, tuple[list[str | Path], dict[str, str]]] = {"jcxr": (ours, {})}
    if args.torch_python:
        jobs["torch"] = [args.torch_python, PIPELINE, "torch", films], KEEP_MEMORY
        jobs["bare"] = [sys.executable, PIPELINE, "bare", films], KEEP_MEMORY
    results = collections.defaultdict(list)
    for _ in range(args.rounds if count == 1 else 1):
        for name, (command, variables) in jobs.items():
            results[name].append(run(command, variables))
        if count == 1:
            with tempfile.TemporaryDirectory() as empty_cache:
                results["jcxr, first ever"].append(run(ours, {"XDG_CACHE_HOME": empty_cache}))
    return results


def main(argv: Sequence[str] | None = None) -> None:
    """Prints a line for each kind of file, number of films and contender."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("films", type=Path, help="a folder of real films")
    parser.add_argument("--torch-python")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--scale", type=int)
    parser.add_argument(
        "--kinds", nargs="+", choices=KINDS, help="default: both; with --scale, png"
    )
    parser.add_argument("--rounds", type=int, default=5, help="of one film")
    args = parser.parse_args(argv)
    sources = sorted(args.films.iterdir())
    counts = {args.scale // 10, args.scale} if args.scale else {1, args.count}
    default_kinds = ["png"] if args.scale else KINDS
    for kind in args.kinds or default_kinds:
        for count in sorted(counts):
            with tempfile.TemporaryDirectory() as scratch:
                films = make_films(sources, Path(scratch, "films"), kind, count)
                results = compare(films, count, args)
            for name, turns in results.items():
                seconds, peak = map(statistics.median, zip(*turns, strict=True))
                figures = f"{seconds:7.2f} s {count / seconds:6.2f} films/s {peak:4.1f} GB"
                print(f"{count:5} {kind} {name:16} {figures}", flush=True)


if __name__ == "__main__":
    main()
