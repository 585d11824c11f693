"""What both sides of `step.py` share. It needs only the standard library."""

import argparse
import json
import resource
import sys
import time


def shape_flags():
    parser = argparse.ArgumentParser(add_help=False)
    parser.add_argument("--width", type=int, default=32, help="32 is X-RayNet-2, 64 X-RayNet-1")
    parser.add_argument("--size", type=int, default=256)
    parser.add_argument("--batch", type=int, default=4)
    return parser


def options():
    return shape_flags().parse_args()


def serve(step, version, parameters):
    """For each line on standard input, takes that many steps and reports the seconds for one."""
    for line in sys.stdin:
        start = time.perf_counter()
        for _ in range(int(line)):
            step()
        reply = {
            "seconds": (time.perf_counter() - start) / int(line),
            "version": version,
            "parameters": parameters,
            "peak_gb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9,
        }
        print(json.dumps(reply), flush=True)
