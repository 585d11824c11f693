"""Times X-RayNet's training step in jcxr and in PyTorch.

    python -m benchmarks.step --torch-python .venv-torch/bin/python
    python -m benchmarks.step --gpu --width 64 --shapes 17x350,64x350

The contenders take turns, so that a change in the machine's speed falls on all of them.
"""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from benchmarks.allocators import HUGE_PAGES, KEEP_MEMORY

SHAPES = "1x128,4x128,17x128,1x256,4x256,17x256,1x512,4x512,17x512"
TURN_SECONDS = 0.5

Reply = dict[str, Any]


class Side(NamedTuple):
    """Holds the command that starts one contender, and the variables added to its environment."""

    command: list[str]
    variables: Mapping[str, str]

    def start(self, *flags: str) -> subprocess.Popen[str]:
        """Starts the contender, which then waits for requests on standard input."""
        return subprocess.Popen(
            [*self.command, *flags],
            env={**os.environ, **self.variables},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )


def ask(process: subprocess.Popen[str], request: object) -> Reply:
    """Sends a contender one line of JSON and returns its reply, or exits if it has failed."""
    assert process.stdout
    print(json.dumps(request), file=process.stdin, flush=True)
    line = process.stdout.readline()
    if not line:
        sys.exit(f"{process.args!r} failed.")
    return json.loads(line)


def contenders(args: argparse.Namespace) -> dict[str, Side]:
    """Returns the contenders by name. The first two are jcxr and stock PyTorch."""
    ours = [sys.executable, "-m", "benchmarks.step.jax_side"]
    theirs = [args.torch_python, "-m", "benchmarks.step.torch_side"]
    if args.gpu:
        return {
            "jcxr": Side([*ours, "--gpu"], {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}),
            "PyTorch": Side([*theirs, "--gpu"], {}),
            "PyTorch, compiled": Side([*theirs, "--gpu", "--compile=default"], {}),
            "PyTorch, CUDA graphs": Side([*theirs, "--gpu", "--compile=reduce-overhead"], {}),
        }
    sides = {
        "jcxr": Side(ours, HUGE_PAGES | {"JAX_PLATFORMS": "cpu"}),
        "PyTorch": Side(theirs, {}),
        "PyTorch, memory kept": Side(theirs, KEEP_MEMORY),
    }
    if args.compiled:
        sides["PyTorch, compiled"] = Side([*theirs, "--compile=default"], KEEP_MEMORY)
    return sides


def take_turns(
    sides: Mapping[str, Side], flags: Sequence[str], args: argparse.Namespace
) -> dict[str, list[Reply]]:
    """Starts the contenders together, and returns the reply of each to each round's turn."""
    processes = {name: side.start(*flags) for name, side in sides.items()}
    for name, process in processes.items():
        seconds = ask(process, 1)["seconds"]
        print(f"{name} took {seconds:.0f} s to compile and take a step.", file=sys.stderr)
        ask(process, 2)  # CUDA graphs are recorded now.
    estimates = {name: ask(process, 1)["seconds"] for name, process in processes.items()}
    replies: dict[str, list[Reply]] = {name: [] for name in processes}
    for _ in range(args.rounds):
        for name, process in processes.items():
            if len(processes) > 1:  # After standing idle, a process finds its memory cold.
                ask(process, 3)
            replies[name].append(ask(process, math.ceil(args.turn / estimates[name])))
    for process in processes.values():
        process.communicate()
    return replies


def product_rate(args: argparse.Namespace) -> float:
    """Returns the FLOP/s of a large matrix product, in whichever library is faster."""
    sides = dict(list(contenders(args).items())[:2])
    replies = take_turns(sides, ["--product"], args)
    return max(reply["flops"] / reply["seconds"] for own in replies.values() for reply in own)


def compare(args: argparse.Namespace, batch_size: int, size: int, peak_rate: float) -> None:
    """Times the step on one shape of batch, and prints a line for each contender."""
    flags = f"--width={args.width}", f"--batch={batch_size}", f"--size={size}"
    sides = contenders(args)
    groups = [{name: side} for name, side in sides.items()] if args.in_turn else [sides]
    replies: dict[str, list[Reply]] = {}
    for group in groups:
        replies |= take_turns(group, flags, args)
    assert len({own[0]["parameters"] for own in replies.values()}) == 1, "The networks differ."
    ours = replies["jcxr"]
    for name, own in replies.items():
        seconds = statistics.median(reply["seconds"] for reply in own)
        ratios = [a["seconds"] / b["seconds"] for a, b in zip(own, ours, strict=True)]
        print(
            f"{batch_size:3} x {size} {name:21}{own[0]['version']:19}{seconds:8.4f} s "
            f"{ours[0]['flops'] / seconds / peak_rate:5.0%} of the product's rate "
            f"{own[-1]['peak_gb']:6.2f} GB  jcxr is {statistics.median(ratios):.2f} times as fast "
            f"({min(ratios):.2f} to {max(ratios):.2f})",
            flush=True,
        )


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    """Parses the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--torch-python", default=sys.executable, help="a Python that has torch")
    parser.add_argument("--width", type=int, default=32, help="32 is X-RayNet-2, 64 X-RayNet-1")
    parser.add_argument("--shapes", default=SHAPES, help="each is BATCHxSIZE")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--turn", type=float, default=TURN_SECONDS, help="its least seconds")
    parser.add_argument("--gpu", action="store_true", help="in bfloat16; else float32 on the CPU")
    parser.add_argument("--compiled", action="store_true", help="add torch.compile on the CPU too")
    parser.add_argument("--in-turn", action="store_true", help="one process in memory at a time")
    return parser.parse_args(argv)


def main(argv: Sequence[str] | None = None) -> None:
    """Prints the machine's peak rate, and then the contenders' times on each shape."""
    args = parse(argv)
    peak_rate = product_rate(args)
    print(f"Matrix product: {peak_rate / 1e9:,.0f} GFLOP/s")
    for shape in args.shapes.split(","):
        batch_size, size = map(int, shape.split("x"))
        compare(args, batch_size, size, peak_rate)


if __name__ == "__main__":
    main()
