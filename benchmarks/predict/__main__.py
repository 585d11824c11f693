"""Times whole processes from files to masks on disk: jcxr, its peers, and no network at all.

python -m benchmarks.predict FILMS --torch-python .venv-peer/bin/python
python -m benchmarks.predict FILMS --release CHECKOUT   beside another version of jcxr
python -m benchmarks.predict FILMS --scale 10000        jcxr alone, with its peak memory

The contenders take turns. Each peer has the setting that is fastest on those very films.
"""

import argparse
import collections
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

import jcxr
from benchmarks import settings
from benchmarks.forms import write_dicom
from jcxr.imaging.geometry import resize

JCXR = [sys.executable, "-P", "-c", "from jcxr.cli import start; start()", "predict"]
PIPELINE = ["-m", "benchmarks.predict.pipeline"]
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


class Contender(NamedTuple):
    """Holds a command line that lacks only its output folder, and its additions to the environment.

    Attributes:
        variables: in their values, SCRATCH stands for an empty folder.
        rounds: the most turns that it takes.
    """

    command: Sequence[str | Path]
    variables: dict[str, str]
    rounds: int = sys.maxsize

    def run(self, limit: float | None = None) -> tuple[float, float]:
        """Runs with a new output folder, and returns its seconds and peak gigabytes."""
        with tempfile.TemporaryDirectory() as folder:
            variables = {k: value.replace("SCRATCH", folder) for k, value in self.variables.items()}
            command, quiet = [*self.command, Path(folder, "out")], subprocess.DEVNULL
            start = time.perf_counter()
            process = subprocess.Popen(
                command, env=os.environ | variables, stdout=quiet, stderr=quiet
            )
            alarm = threading.Timer(limit or threading.TIMEOUT_MAX, process.kill)
            alarm.start()
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - start
            alarm.cancel()
        if limit and seconds >= limit:
            raise subprocess.TimeoutExpired(command, limit)
        if status:
            raise subprocess.CalledProcessError(status, command)
        return seconds, usage.ru_maxrss / 2**20


def at_its_fastest(command: Sequence[str | Path], choices: Sequence[str]) -> tuple[str, Contender]:
    """Tries a peer's `command` at each of its settings, and returns the fastest."""

    def at(setting: str) -> Contender:
        return Contender(command, settings.variables(setting))

    best = settings.fastest_process(choices, lambda setting, limit: at(setting).run(limit)[0])
    return best, at(best)


def contenders(films: Path, count: int, args: argparse.Namespace) -> dict[str, Contender]:
    """Returns the contenders for a folder of `count` films, with jcxr first."""
    ours: list[str | Path] = [*JCXR, films, "--model", args.model, "--out"]
    found = {"jcxr": Contender(ours, {})}
    if count == 1:
        found["jcxr, first ever"] = Contender(ours, {"XDG_CACHE_HOME": "SCRATCH"})
    if args.release:
        found["the release"] = Contender([*JCXR, films, "--out"], {"PYTHONPATH": str(args.release)})
    if args.torch_python:
        peer, model = [args.torch_python, *PIPELINE], films.with_name("unet.onnx")
        subprocess.run([*peer, model], check=True, capture_output=True)
        allocators = ["float32-kept", "float32-huge", "float32"]
        setting, contender = at_its_fastest([*peer, model, films], allocators)
        found[f"ResNet-18 U-Net, ONNX Runtime, {setting}"] = contender
        if args.settings:
            setting, contender = at_its_fastest([*peer, "torch", films], args.settings)
            found[f"TorchXRayVision, {setting}"] = contender._replace(rounds=1 if count > 1 else 3)
        found["no network"] = Contender([*peer, "bare", films], settings.KEEP_MEMORY)
    return found


def compare(films: Path, count: int, args: argparse.Namespace) -> None:
    """Prints each contender's median time, and the median of its time over jcxr's in each turn."""
    playing = contenders(films, count, args)
    for name in playing.keys() & {"jcxr", "the release"}:  # They compile their programs.
        command = [next(films.iterdir()) if x == films else x for x in playing[name].command]
        playing[name]._replace(command=command).run()
    results = collections.defaultdict(list)
    for turn in range(args.rounds):
        for name, contender in playing.items():
            if turn < contender.rounds:
                results[name].append(contender.run())
    kind = next(films.iterdir()).suffix[1:]
    for name, turns in results.items():
        seconds, peak = map(statistics.median, zip(*turns, strict=True))
        ratio = statistics.median(
            a / b for (a, _), (b, _) in zip(turns, results["jcxr"], strict=False)
        )
        figures = f"{seconds:7.2f} s {count / seconds:6.2f} films/s {peak:4.1f} GB"
        print(f"{count:5} {kind} {name:44} {figures} {ratio:6.2f} times jcxr's time", flush=True)


def main(argv: Sequence[str] | None = None) -> None:
    """Prints a line for each kind of file, number of films and contender."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("films", type=Path, help="a folder of real films")
    parser.add_argument("--torch-python")
    parser.add_argument(
        "--settings",
        nargs="*",
        default=settings.cpu_settings(),
        help="PyTorch's; with none, it is left out",
    )
    parser.add_argument("--release", type=Path, help="a checkout of another version")
    parser.add_argument("--model", default="default")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--scale", type=int)
    parser.add_argument(
        "--kinds", nargs="+", choices=KINDS, help="default: both; with --scale, png"
    )
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args(argv)
    sources = sorted(args.films.iterdir())
    counts = {args.scale // 10, args.scale} if args.scale else {1, args.count}
    default_kinds = ["png"] if args.scale else KINDS
    for kind in args.kinds or default_kinds:
        for count in sorted(counts):
            with tempfile.TemporaryDirectory() as scratch:
                compare(make_films(sources, Path(scratch, "films"), kind, count), count, args)


if __name__ == "__main__":
    main()
