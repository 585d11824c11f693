"""Times a U-Net on DINOv2-small in jcxr, and in PyTorch at each of its settings.

    python -m benchmarks.dinov2 --torch-python .venv-torch/bin/python
    python -m benchmarks.dinov2 --gpu

Weights are random, so nothing is downloaded. A step is Dice loss, clipping and AdamW, of all the
weights. A prediction is one pass of each film, on threads in jcxr and as a batch in PyTorch. The
contenders take turns, and jcxr is set beside PyTorch's fastest.
"""

import argparse
import sys
from collections.abc import Sequence
from typing import NamedTuple

from benchmarks import contest, settings

GPU_COMPILE_SECONDS = 90  # The turns then end within two minutes of the start.


class Job(NamedTuple):
    """Says what to time, as `benchmarks.parts` asks its sides."""

    kind: str
    network: str
    films: int
    size: int


def contenders(args: argparse.Namespace) -> dict[str, contest.Side]:
    """Returns the contenders by name, with jcxr first."""
    ours = [sys.executable, "-m", "benchmarks.dinov2.jax_side", "gpu" if args.gpu else "cpu"]
    theirs = [args.torch_python, "-m", "benchmarks.dinov2.torch_side"]
    theirs.append("cuda" if args.gpu else "cpu")
    return contest.contenders([*ours, str(args.batch)], theirs, args.settings, gpu=args.gpu)


def compare(job: Job, processes: contest.Processes, args: argparse.Namespace) -> None:
    """Prints each contender's median time, and how jcxr compares with the fastest of the rest."""
    replies = contest.take_turns(job, processes, args.rounds, args.turn)
    assert len({own[0]["parameters"] for own in replies.values()}) <= 1, "The networks differ."
    for name, own in replies.items():
        milliseconds = 1000 * contest.median_seconds(own)
        print(f"{job.kind:11}{job.films:2} x {job.size}  {name:35}{milliseconds:9.2f} ms")
    print(contest.verdict(replies), end="\n\n", flush=True)


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    """Parses the command line. Some defaults depend on `--gpu`."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--torch-python", default=sys.executable, help="has torch and transformers")
    parser.add_argument("--gpu", action="store_true", help="ends within two minutes")
    parser.add_argument("--batch", type=int, help="4, or 8 on a GPU")
    parser.add_argument("--size", type=int, help="a multiple of 16: 256, or 512 on a GPU")
    parser.add_argument("--settings", nargs="+", help="PyTorch's; default: all for this machine")
    parser.add_argument("--only", choices=("step", "prediction"))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--turn", type=float, help="its least seconds: 1, or 0.2 on a GPU")
    parser.add_argument("--compile-seconds", type=float, help="after which a contender is left out")
    if parser.parse_args(argv).gpu:
        parser.set_defaults(batch=8, size=512, settings=settings.GPU_SETTINGS, turn=0.2)
        parser.set_defaults(compile_seconds=GPU_COMPILE_SECONDS)
    else:
        parser.set_defaults(batch=4, size=256, settings=settings.cpu_settings(), turn=1)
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
        with contest.started(group, contenders(args), args.compile_seconds) as ready:
            for job in group:
                is_whole &= len(ready[job]) == 1 + len(set(args.settings))
                compare(job, ready[job], args)
    if not is_whole:
        sys.exit("Some were left out. For one out of time, run it again: compilations are cached.")


if __name__ == "__main__":
    main()
