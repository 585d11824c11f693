"""Measures the time and peak memory of every command and Python call, as the input grows.

    python -m benchmarks.everything [--only check predict] [--sizes small usual]

Each is a new process, with compiled programs cached from a rehearsal on a small input. The last
three sizes are each ten times `usual` in one way. A row that reads `run` needs `train` before it,
and `merge` and `score` need `predict, run`.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple


class Size(NamedTuple):
    """Holds the number of films in an input, their side in pixels, and its number of structures."""

    films: int
    side: int
    structures: int


SIZES = {
    "toy": Size(10, 64, 3),  # It runs only if it is named.
    "small": Size(10, 256, 3),
    "usual": Size(100, 512, 3),
    "films": Size(1000, 512, 3),
    "pixels": Size(100, 1620, 3),
    "structures": Size(100, 512, 30),
}
# Later jobs use what earlier ones write. `run` finds all the structures, and `default` three.
JOBS = {
    "--help": "jcxr --help",
    "check": "jcxr check {data}",
    "import": "jcxr import labelmap {data}/labels new --images {data}/images --labels {labels}",
    "phantoms": "jcxr phantoms phantoms --count {films} --size {phantom}",
    "train": "jcxr train --config compact:quick --data {data} --workdir run",
    "export": "jcxr export run run.safetensors",
    "export, ONNX": "jcxr export run run.onnx",
    "predict": "jcxr predict {data}/images --out found",
    "predict, again": "jcxr predict {data}/images --out found",
    "predict --dicom": "jcxr predict {data}/images --out dicom --dicom --overlays",
    "predict, run": "jcxr predict {data}/images --out own --model run --shard 0/1",
    "merge": "jcxr merge own",
    "score": "jcxr score own {data} --out scores",
    "evaluate": "jcxr evaluate --data {data} --model run --split all --out evaluation",
    "evaluate --checkpoint all": (
        "jcxr evaluate --data {data} --model run --checkpoint all --split all --out checkpoints"
    ),
    "study": "jcxr study --data {data} --model run default --robustness rotate=10 --out study",
    "ensemble": "jcxr ensemble run run.safetensors --data {data} --method logistic --out ensemble",
    "jcxr.read": "python {calls} read {data}/images",
    "jcxr.load": "python {calls} load {data}/images",
    "model.predict": "python {calls} predict {data}/images",
    "model.predict_many": "python {calls} predict_many {data}/images",
    "jcxr.train": "python {calls} train {data} --config compact:quick --run python_run",
    "jcxr.evaluate": "python {calls} evaluate {data} --run run",
}


def command_line(job: str, folder: Path, size: Size) -> list[str]:
    """Returns the words of one of `JOBS`, for the data set `folder/data`."""
    values = {
        "data": folder / "data",
        "calls": Path(__file__).with_name("calls.py"),
        "labels": "1=left_lung,2=right_lung,3=heart",
        "films": size.films // 10,
        "phantom": size.side // 2,
    }
    return [word.format(**values) for word in JOBS[job].split()]


def measure(job: str, folder: Path, size: Size) -> tuple[float, float]:
    """Runs one of `JOBS` in `folder`, and returns its seconds and its peak gigabytes."""
    program, *words = command_line(job, folder, size)
    command = [str(Path(sys.executable).with_name(program)), *words]
    with (folder / "log").open("w") as log:
        start = time.monotonic()
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{JOBS[job]} failed:\n{(folder / 'log').read_text()[-2000:]}")
    return time.monotonic() - start, usage.ru_maxrss * 1024 / 1e9


def column(size: Size, jobs: Sequence[str]) -> Iterator[tuple[float, float]]:
    """Makes an input of `size`, and yields what `measure` gives for each job in turn."""
    with tempfile.TemporaryDirectory() as scratch:
        # In a process of its own, since a child's peak starts at its parent's.
        words = [str(Path(scratch, "data")), *map(str, size)]
        subprocess.run([sys.executable, "-m", f"{__package__}.inputs", *words], check=True)
        for job in jobs:
            yield measure(job, Path(scratch), size)


def main(argv: Sequence[str] | None = None) -> None:
    """Prints a Markdown table, with a row for each job and a column for each size."""
    parser = argparse.ArgumentParser(description=__doc__)
    usual_sizes = [name for name in SIZES if name != "toy"]
    parser.add_argument("--only", nargs="+", choices=JOBS, default=list(JOBS), help="the rows")
    parser.add_argument(
        "--sizes", nargs="+", choices=SIZES, default=usual_sizes, help="the columns"
    )
    args = parser.parse_args(argv)
    rehearsal = "toy" if args.sizes == ["toy"] else "small"
    list(column(SIZES[rehearsal], args.only))
    cells = {job: [f"`{job}`"] for job in args.only}
    for name in args.sizes:
        for job, (seconds, peak) in zip(args.only, column(SIZES[name], args.only), strict=True):
            print(f"{name}, {job}: {seconds:.2f} s, {peak:.2f} GB", file=sys.stderr, flush=True)
            cells[job].append(f"{seconds:.1f}, {peak:.1f}")
    for row in (["seconds, GB", *args.sizes], ["---"] * (len(args.sizes) + 1), *cells.values()):
        print(f"| {' | '.join(row)} |")


if __name__ == "__main__":
    main()
