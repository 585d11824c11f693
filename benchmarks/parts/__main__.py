"""Times each kind of convolution, and each network, in jcxr and in PyTorch, on a CPU.

    python -m benchmarks.parts --torch-python .venv-peer/bin/python

A convolution is timed with its gradients. A step is Dice loss, clipping and AdamW. A prediction is
one pass of each film, on threads in jcxr and as a batch in PyTorch. The sides take turns, and
PyTorch has its fastest allocator setting.
"""

import argparse
import json
import math
import statistics
import sys

from benchmarks.allocators import HUGE_PAGES, KEEP_MEMORY
from benchmarks.parts.subjects import CONVOLUTIONS, NETWORKS
from benchmarks.step.__main__ import start, take_steps


def compare(sides, subject, rounds):
    def repeat(side, count):
        return take_steps(side, json.dumps([count, *subject]))

    def take_turn(side):
        for _ in range(3):  # After standing idle, a process finds its memory cold.
            warm = repeat(side, 1)
        return repeat(side, math.ceil(0.5 / warm["seconds"]))

    replies = [[take_turn(side) for side in sides] for _ in range(rounds)]
    ours, theirs = (reply["parameters"] for reply in replies[0])
    turns = [[reply["seconds"] for reply in turn] for turn in replies]
    ratios = [b / a for a, b in turns]
    a, b = (1000 * statistics.median(column) for column in zip(*turns, strict=True))
    print(
        f"{subject[0]:12}{subject[1]:28}{subject[2]:2} films{a:8.1f} ms, PyTorch {b:8.1f} ms: "
        f"{statistics.median(ratios):.2f} times as fast ({min(ratios):.2f} to {max(ratios):.2f}), "
        f"with {ours / theirs:.3f} of its parameters",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--torch-python", default=sys.executable, help="has race/requirements.txt")
    parser.add_argument("--batch", type=int, default=4)
    parser.add_argument("--size", type=int, default=256, help="of the networks' films")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", nargs="+", default=[""], help="words of the rows to time")
    args = parser.parse_args()
    convolutions = [("convolution", name, args.batch) for name in CONVOLUTIONS]
    networks = [("step", name, args.batch, args.size) for name in NETWORKS]
    networks += [("prediction", name, n, args.size) for name in NETWORKS for n in (1, args.batch)]
    # A lone layer maps its results afresh, which one within a network does not.
    for subjects, ours in ((convolutions, KEEP_MEMORY), (networks, HUGE_PAGES)):
        sides = [
            start([sys.executable, "-m", "benchmarks.parts.jax_side"], ours, str(args.batch)),
            start([args.torch_python, "-m", "benchmarks.parts.torch_side"], KEEP_MEMORY),
        ]
        for subject in subjects:
            if any(words in " ".join(subject[:2]) for words in args.only):
                compare(sides, subject, args.rounds)
        for side in sides:
            side.communicate()


if __name__ == "__main__":
    main()
