"""Times whole processes from files to masks on disk: jcxr, TorchXRayVision, and no network at all.

python -m benchmarks.predict FILMS --torch-python .venv-peer/bin/python
python -m benchmarks.predict FILMS --scale 10000      jcxr alone, with its peak memory
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

import jcxr
from benchmarks.allocators import KEEP_MEMORY
from benchmarks.forms import write_dicom
from jcxr.imaging.geometry import resize

PIPELINE = Path(__file__).with_name("pipeline.py")


def make_films(sources, folder, kind, count):
    """DICOMs differ in size, as an archive's do. Past the sources' number, films are links."""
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
            write_dicom(path, np.uint16(4095 * large), WindowCenter=2048, WindowWidth=4096)
    return folder


def run(command, variables):
    """Seconds and peak gigabytes. The command is given a new output folder."""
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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("films", type=Path, help="a folder of real films")
    parser.add_argument("--torch-python")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--scale", type=int)
    args = parser.parse_args()
    sources, ours = (
        sorted(args.films.iterdir()),
        [Path(sys.executable).with_name("jcxr"), "predict"],
    )
    sizes = (args.scale // 10, args.scale) if args.scale else (1, args.count)
    for kind in ("png",) if args.scale else ("png", "dcm"):
        for count in sizes:
            with tempfile.TemporaryDirectory() as scratch:
                films = make_films(sources, Path(scratch, "films"), kind, count)
                jobs = {"jcxr": ([*ours, films, "--out"], {})}
                if args.torch_python:
                    jobs["torch"] = [args.torch_python, PIPELINE, "torch", films], KEEP_MEMORY
                    jobs["bare"] = [sys.executable, PIPELINE, "bare", films], KEEP_MEMORY
                times = {name: [] for name in jobs}
                for turn in range(5 if count == 1 else 1):
                    for name, job in jobs.items():
                        times[name].append(run(*job))
                    if count == 1:
                        empty = {"XDG_CACHE_HOME": f"{scratch}/cache{turn}"}
                        times.setdefault("jcxr, first ever", []).append(run(jobs["jcxr"][0], empty))
            for name, results in times.items():
                seconds, peak = map(statistics.median, zip(*results, strict=True))
                figures = f"{seconds:7.2f} s {count / seconds:6.2f} films/s {peak:4.1f} GB"
                print(f"{count:5} {kind} {name:16} {figures}", flush=True)


if __name__ == "__main__":
    main()
