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
from pathlib import Path

from benchmarks.allocators import HUGE_PAGES, KEEP_MEMORY

SHAPES = "1x128,4x128,17x128,1x256,4x256,17x256,1x512,4x512,17x512"


def contenders(args):
    """The command and the environment of each."""
    ours = [sys.executable, Path(__file__).with_name("jax_side.py")]
    theirs = [args.torch_python, Path(__file__).with_name("torch_side.py")]
    if args.gpu:
        ours, theirs = [*ours, "--gpu"], [*theirs, "--gpu"]
        sides = {
            "jcxr": (ours, {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}),
            "PyTorch": (theirs, {}),
        }
    else:
        sides = {"jcxr": (ours, HUGE_PAGES | {"JAX_PLATFORMS": "cpu"}), "PyTorch": (theirs, {})}
        sides["PyTorch, memory kept"] = theirs, KEEP_MEMORY
    if args.gpu or args.compiled:
        sides["PyTorch, compiled"] = [*theirs, "--compile"], {} if args.gpu else KEEP_MEMORY
    return sides


def start(command, variables, *flags):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    return subprocess.Popen([*command, *flags], env=os.environ | variables, **pipes)


def take_steps(process, count):
    print(count, file=process.stdin, flush=True)
    return json.loads(process.stdout.readline() or sys.exit(f"{process.args[1]} failed."))


def take_turns(processes, rounds):
    """The replies of each process. A turn lasts at least half a second."""
    for process in processes.values():
        take_steps(process, 1)
    guesses = {name: take_steps(process, 1)["seconds"] for name, process in processes.items()}
    replies = {name: [] for name in processes}
    for _ in range(rounds):
        for name, process in processes.items():
            if len(processes) > 1:  # After standing idle, a process finds its memory cold.
                take_steps(process, 3)
            replies[name].append(take_steps(process, math.ceil(0.5 / guesses[name])))
    for process in processes.values():
        process.communicate()
    return replies


def product_rate(args):
    """FLOP/s of a large matrix product, in whichever library is faster."""
    sides = list(contenders(args).items())[:2]
    replies = take_turns({name: start(*side, "--product") for name, side in sides}, args.rounds)
    return max(reply["flops"] / reply["seconds"] for some in replies.values() for reply in some)


def compare(args, batch, size, rate):
    flags = f"--width={args.width}", f"--batch={batch}", f"--size={size}"
    sides = contenders(args).items()
    if args.in_turn:
        replies = {n: take_turns({n: start(*side, *flags)}, args.rounds)[n] for n, side in sides}
    else:
        replies = take_turns({name: start(*side, *flags) for name, side in sides}, args.rounds)
    assert len({some[0]["parameters"] for some in replies.values()}) == 1, "The networks differ."
    for name, some in replies.items():
        seconds = statistics.median(reply["seconds"] for reply in some)
        ratios = [a["seconds"] / b["seconds"] for a, b in zip(some, replies["jcxr"], strict=True)]
        print(
            f"{batch:3} x {size} {name:21}{some[0]['version']:19}{seconds:8.4f} s "
            f"{replies['jcxr'][0]['flops'] / seconds / rate:5.0%} of the product's rate "
            f"{some[-1]['peak_gb']:6.2f} GB  jcxr is {statistics.median(ratios):.2f} times as fast "
            f"({min(ratios):.2f} to {max(ratios):.2f})",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--torch-python", default=sys.executable, help="a Python that has torch")
    parser.add_argument("--width", type=int, default=32, help="32 is X-RayNet-2, 64 X-RayNet-1")
    parser.add_argument("--shapes", default=SHAPES, help="each is BATCHxSIZE")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--gpu", action="store_true", help="in bfloat16; else float32 on the CPU")
    parser.add_argument("--compiled", action="store_true", help="add torch.compile on the CPU too")
    parser.add_argument("--in-turn", action="store_true", help="one process in memory at a time")
    args = parser.parse_args()
    rate = product_rate(args)
    print(f"Matrix product: {rate / 1e9:,.0f} GFLOP/s")
    for shape in args.shapes.split(","):
        compare(args, *map(int, shape.split("x")), rate)


if __name__ == "__main__":
    main()
