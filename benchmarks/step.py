"""Times X-RayNet's training step on the CPU, in jcxr and in PyTorch.

    python benchmarks/step.py --torch-python .venv-torch/bin/python

The contenders take turns, so that a change in the machine's speed falls on all of them.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
from pathlib import Path

from worker import shape_flags

from jcxr.cli.huge_pages import TUNABLE

# `jcxr train` sets the first for itself. PyTorch gains from either, so it is timed with each.
HUGE_PAGES = {"GLIBC_TUNABLES": f"{TUNABLE}=1"}
KEEP_MEMORY = {
    "MALLOC_ARENA_MAX": "1",
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(2**36),
}


def take_steps(process, count):
    print(count, file=process.stdin, flush=True)
    return json.loads(process.stdout.readline() or sys.exit(f"{process.args[1]} failed."))


def take_turn(process):
    take_steps(process, 3)  # A process that has stood idle finds its memory cold.
    return take_steps(process, 4)


def main():
    parser = argparse.ArgumentParser(description=__doc__, parents=[shape_flags()])
    parser.add_argument("--torch-python", required=True, help="a Python that has torch")
    parser.add_argument("--rounds", type=int, default=7)
    args = parser.parse_args()
    contenders = {
        "jcxr": (sys.executable, "step_jcxr.py", HUGE_PAGES),
        "PyTorch": (args.torch_python, "step_torch.py", {}),
        "PyTorch, huge pages": (args.torch_python, "step_torch.py", HUGE_PAGES),
        "PyTorch, memory kept": (args.torch_python, "step_torch.py", KEEP_MEMORY),
    }
    flags = [f"--{name}={getattr(args, name)}" for name in ("width", "size", "batch")]
    processes = {
        name: subprocess.Popen(
            [python, Path(__file__).with_name(script), *flags],
            env=os.environ | {"JAX_PLATFORMS": "cpu"} | variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        for name, (python, script, variables) in contenders.items()
    }
    counts = {take_steps(process, 4)["parameters"] for process in processes.values()}
    assert len(counts) == 1, f"The networks differ: {counts} parameters."
    rounds = [{n: take_turn(p) for n, p in processes.items()} for _ in range(args.rounds)]
    print(f"{counts.pop():,} parameters, batch {args.batch}, {args.size} pixels, float32")
    for name, process in processes.items():
        process.communicate()
        seconds = statistics.median(r[name]["seconds"] for r in rounds)
        ratios = [r[name]["seconds"] / r["jcxr"]["seconds"] for r in rounds]
        last = rounds[-1][name]
        print(
            f"{name:21} {last['version']:17} {seconds:6.3f} s a step  {last['peak_gb']:4.1f} GB  "
            f"jcxr is {statistics.median(ratios):.2f} times as fast "
            f"({min(ratios):.2f} to {max(ratios):.2f})"
        )


if __name__ == "__main__":
    main()
