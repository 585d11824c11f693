"""Holds what both sides share. It needs only the standard library."""

import argparse
import json
import resource
import sys
import time
from collections.abc import Callable, Sequence

# A function that takes one step, and facts about it to add to each reply.
Workload = tuple[Callable[[], object], dict[str, int]]


def options(argv: Sequence[str] | None = None) -> argparse.Namespace:
    """Parses the flags with which the benchmark starts a side."""
    parser = argparse.ArgumentParser()
    for name in ("--width", "--size", "--batch"):
        parser.add_argument(name, type=int)
    for name in ("--gpu", "--product"):
        parser.add_argument(name, action="store_true")
    parser.add_argument("--compile", metavar="MODE", help="that of torch.compile")
    return parser.parse_args(argv)


def product_side(args: argparse.Namespace) -> int:
    """Returns the side of the square matrices whose product measures the machine's peak rate."""
    return 8192 if args.gpu else 2048


def resident_bytes() -> int:
    """Returns this process's peak resident memory."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def serve(
    take_steps: Callable[[int], None],
    peak_bytes: Callable[[], int] = resident_bytes,
    **facts: object,
) -> None:
    """Takes as many steps as each line of standard input says, and prints the seconds for one.

    Each reply is a line of JSON, which also holds the peak memory and `facts`.
    """
    for line in sys.stdin:
        start = time.perf_counter()
        take_steps(int(line))
        seconds = (time.perf_counter() - start) / int(line)
        print(json.dumps({"seconds": seconds, "peak_gb": peak_bytes() / 1e9, **facts}), flush=True)
