"""Times a U-Net on DINOv2-small in jcxr, and in PyTorch at each of its settings.

    python -m benchmarks.dinov2 --torch-python .venv-torch/bin/python
    python -m benchmarks.dinov2 --gpu

Weights are random, so nothing is downloaded. A step is Dice loss, clipping and AdamW, of all the
weights. A prediction is one pass of each film, on threads in jcxr and as a batch in PyTorch. The
contenders take turns, and jcxr is set beside PyTorch's fastest.
"""

import argparse
import contextlib
import statistics
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from concurrent import futures
from typing import NamedTuple

from benchmarks.allocators import HUGE_PAGES, KEEP_MEMORY
from benchmarks.parts.__main__ import take_turn
from benchmarks.step.__main__ import Reply, Side, ask

OURS = "jcxr"
CPU_SETTINGS = ("float32", "bfloat16", "float32-compiled", "bfloat16-compiled")
GPU_SETTINGS = ("float32", "bfloat16", "bfloat16-compiled", "bfloat16-compiled-graphed")
GPU_COMPILE_SECONDS = 90  # The turns then end within two minutes of the start.
HOPELESS = 3  # A setting that takes so many times as long as PyTorch's fastest takes no turns.

Processes = dict[str, subprocess.Popen[str]]


class Job(NamedTuple):
    """Says what to time, as `benchmarks.parts` asks its sides."""

    kind: str
    network: str
    films: int
    size: int


def contenders(args: argparse.Namespace) -> dict[str, Side]:
    """Returns the contenders by name, with jcxr first."""
    ours = [sys.executable, "-m", "benchmarks.dinov2.jax_side", "gpu" if args.gpu else "cpu"]
    theirs = [args.torch_python, "-m", "benchmarks.dinov2.torch_side"]
    theirs.append("cuda" if args.gpu else "cpu")
    if args.gpu:
        our_variables = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
        their_variables = {"TORCHINDUCTOR_COMPILE_THREADS": "3"}  # Many compile at once.
    else:
        our_variables, their_variables = HUGE_PAGES | {"JAX_PLATFORMS": "cpu"}, KEEP_MEMORY
    sides = {OURS: Side([*ours, str(args.batch)], our_variables)}
    for setting in args.settings:
        sides[f"PyTorch, {setting}"] = Side([*theirs, *setting.split("-")], their_variables)
    return sides


@contextlib.contextmanager
def compiled(jobs: Sequence[Job], args: argparse.Namespace) -> Iterator[dict[Job, Processes]]:
    """Starts a process for each job and contender, and gives those that compile in time."""
    sides = contenders(args)
    processes = {(job, name): side.start() for job in jobs for name, side in sides.items()}
    with futures.ThreadPoolExecutor(len(processes)) as pool:
        try:
            first = {key: pool.submit(ask, each, [1, *key[0]]) for key, each in processes.items()}
            futures.wait(first.values(), args.compile_seconds)
            ready: dict[Job, Processes] = {job: {} for job in jobs}
            for (job, name), future in first.items():
                if future.done() and not future.exception():
                    ready[job][name] = processes[job, name]
                else:
                    print(f"{label(job, name)} {'failed' if future.done() else 'out of time'}")
                    processes[job, name].kill()
            yield ready
        finally:
            for process in processes.values():
                process.kill()
                process.wait()


def label(job: Job, name: str) -> str:
    """Returns the start of a contender's line."""
    return f"{job.kind:11}{job.films:2} x {job.size}  {name:35}"


def take_turns(job: Job, processes: Processes, args: argparse.Namespace) -> dict[str, list[Reply]]:
    """Returns each contender's reply in each round, or one reply if it is far too slow."""
    trials = {name: ask(process, [1, *job]) for name, process in processes.items()}
    assert len({reply["parameters"] for reply in trials.values()}) == 1, "The networks differ."
    limit = HOPELESS * min(reply["seconds"] for name, reply in trials.items() if name != OURS)
    # On a GPU one call is too short to judge by, and turns cost little.
    playing = [n for n in processes if args.gpu or n == OURS or trials[n]["seconds"] <= limit]
    rounds = [
        {name: take_turn(processes[name], job, args.turn) for name in playing}
        for _ in range(args.rounds)
    ]
    return {
        name: [each[name] for each in rounds] if name in playing else [trials[name]]
        for name in processes
    }


def report(job: Job, replies: Mapping[str, Sequence[Reply]]) -> None:
    """Prints each contender's median time, and how jcxr compares with the fastest of the rest."""
    seconds = {name: statistics.median(x["seconds"] for x in own) for name, own in replies.items()}
    for name, median in seconds.items():
        print(f"{label(job, name)}{1000 * median:9.2f} ms")
    rivals = [name for name in replies if name != OURS and len(replies[name]) == len(replies[OURS])]
    fastest = min(rivals, key=seconds.__getitem__)
    pairs = zip(replies[fastest], replies[OURS], strict=True)
    ratios = [theirs["seconds"] / ours["seconds"] for theirs, ours in pairs]
    print(
        f"jcxr is {statistics.median(ratios):.2f} times as fast "
        f"({min(ratios):.2f} to {max(ratios):.2f}) as {fastest}.\n",
        flush=True,
    )


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    """Parses the command line. Some defaults depend on `--gpu`."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--torch-python", default=sys.executable, help="has torch and transformers")
    parser.add_argument("--gpu", action="store_true", help="ends within two minutes")
    parser.add_argument("--batch", type=int, help="4, or 8 on a GPU")
    parser.add_argument("--size", type=int, help="a multiple of 16: 256, or 512 on a GPU")
    parser.add_argument("--settings", nargs="+", choices=sorted({*CPU_SETTINGS, *GPU_SETTINGS}))
    parser.add_argument("--only", choices=("step", "prediction"))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--turn", type=float, help="its least seconds: 1, or 0.2 on a GPU")
    parser.add_argument("--compile-seconds", type=float, help="after which a contender is left out")
    if parser.parse_args(argv).gpu:
        parser.set_defaults(batch=8, size=512, settings=GPU_SETTINGS, turn=0.2)
        parser.set_defaults(compile_seconds=GPU_COMPILE_SECONDS)
    else:
        parser.set_defaults(batch=4, size=256, settings=CPU_SETTINGS, turn=1)
    args = parser.parse_args(argv)
    if args.size < 16 or args.size % 16:
        parser.error("--size must be a multiple of 16")
    return args


def main(argv: Sequence[str] | None = None) -> None:
    """Prints the times of the step and of predictions. It fails if a contender was left out."""
    args = parse(argv)
    shapes = [("step", args.batch), *(("prediction", films) for films in sorted({1, args.batch}))]
    jobs = [Job(kind, "dinov2 unet", films, args.size) for kind, films in shapes]
    jobs = [job for job in jobs if args.only in (None, job.kind)]
    is_whole = True
    # A GPU's host has the cores and the memory to compile them all at once.
    for group in [jobs] if args.gpu else [[job] for job in jobs]:
        with compiled(group, args) as ready:
            for job, processes in ready.items():
                is_whole &= len(processes) == 1 + len(set(args.settings))
                if OURS in processes and len(processes) > 1:
                    report(job, take_turns(job, processes, args))
    if not is_whole:
        sys.exit("Some were left out. For one out of time, run it again: compilations are cached.")


if __name__ == "__main__":
    main()
