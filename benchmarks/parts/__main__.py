"""Times each kind of convolution, and each network, in jcxr and in PyTorch, on a CPU.

    python -m benchmarks.parts --torch-python .venv-peer/bin/python

A convolution is timed with its gradients. A step is Dice loss, clipping and AdamW. A prediction is
one pass of each film, on threads in jcxr and as a batch in PyTorch. The sides take turns, and
PyTorch has its fastest allocator setting.
"""

import argparse
import math
import statistics
import subprocess
import sys
from collections.abc import Sequence
from typing import Any

from benchmarks.allocators import HUGE_PAGES, KEEP_MEMORY
from benchmarks.parts.subjects import CONVOLUTIONS, NETWORKS
from benchmarks.step.__main__ import TURN_SECONDS, Reply, Side, ask


def take_turn(process: subprocess.Popen[str], subject: Sequence[Any], seconds: float) -> Reply:
    """Warms a side up, has it repeat `subject` for at least `seconds`, and returns its reply."""
    for _ in range(3):  # After standing idle, a process finds its memory cold.
        warm = ask(process, [1, *subject])
    return ask(process, [math.ceil(seconds / warm["seconds"]), *subject])


def compare(
    processes: Sequence[subprocess.Popen[str]], subject: Sequence[Any], args: argparse.Namespace
) -> None:
    """Times one subject in jcxr's process and in PyTorch's, and prints a line.

    Args:
        subject: its kind, its name, the number of films, and for a network their side.
    """
    rounds = [[take_turn(p, subject, args.turn) for p in processes] for _ in range(args.rounds)]
    ours, theirs = zip(*rounds, strict=True)
    ratios = [peer["seconds"] / own["seconds"] for own, peer in rounds]
    our_ms = 1000 * statistics.median(reply["seconds"] for reply in ours)
    their_ms = 1000 * statistics.median(reply["seconds"] for reply in theirs)
    kind, name, films = subject[:3]
    print(
        f"{kind:12}{name:28}{films:2} films{our_ms:8.1f} ms, PyTorch {their_ms:8.1f} ms: "
        f"{statistics.median(ratios):.2f} times as fast ({min(ratios):.2f} to {max(ratios):.2f}), "
        f"with {ours[0]['parameters'] / theirs[0]['parameters']:.3f} of its parameters",
        flush=True,
    )


def main(argv: Sequence[str] | None = None) -> None:
    """Prints a line for each convolution, and for each network's step and predictions."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--torch-python", default=sys.executable, help="has race/requirements.txt")
    parser.add_argument("--batch", type=int, default=4)
    parser.add_argument("--size", type=int, default=256, help="of the networks' films")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--turn", type=float, default=TURN_SECONDS, help="its least seconds")
    parser.add_argument("--only", nargs="+", default=[""], help="words of the rows to time")
    args = parser.parse_args(argv)
    convolutions: list[Any] = [("convolution", name, args.batch) for name in CONVOLUTIONS]
    networks = [("step", name, args.batch, args.size) for name in NETWORKS]
    for name in NETWORKS:
        networks += [("prediction", name, films, args.size) for films in sorted({1, args.batch})]
    # A lone layer maps its results afresh, which one within a network does not.
    for subjects, allocator in ((convolutions, KEEP_MEMORY), (networks, HUGE_PAGES)):
        chosen = [s for s in subjects if any(words in " ".join(s[:2]) for words in args.only)]
        if not chosen:
            continue
        ours = Side([sys.executable, "-m", "benchmarks.parts.jax_side"], allocator)
        theirs = Side([args.torch_python, "-m", "benchmarks.parts.torch_side"], KEEP_MEMORY)
        processes = [ours.start(str(args.batch)), theirs.start()]
        for subject in chosen:
            compare(processes, subject, args)
        for process in processes:
            process.communicate()


if __name__ == "__main__":
    main()
