"""What both sides share. It needs only the standard library."""

import argparse
import json
import resource
import sys
import time


def options():
    parser = argparse.ArgumentParser()
    for name in ("--width", "--size", "--batch"):
        parser.add_argument(name, type=int)
    for name in ("--gpu", "--compile", "--product"):
        parser.add_argument(name, action="store_true")
    return parser.parse_args()


def product_side(args):
    return 8192 if args.gpu else 2048


def resident_bytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def serve(take_steps, peak_bytes=resident_bytes, **facts):
    """For each line on standard input, takes that many steps and reports the seconds for one."""
    for line in sys.stdin:
        start = time.perf_counter()
        take_steps(int(line))
        seconds = (time.perf_counter() - start) / int(line)
        print(json.dumps({"seconds": seconds, "peak_gb": peak_bytes() / 1e9, **facts}), flush=True)
