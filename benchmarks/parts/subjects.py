"""Lists what is timed, and answers requests for either side, with only the standard library."""

import json
import resource
import sys
import time
from collections.abc import Callable, Mapping

# As they occur in the networks at 256 pixels: the input's side and channels, the output's
# channels, and the kernel's size, stride and dilation. No output channels means depthwise.
CONVOLUTIONS = {
    "7x7, stride 2": (256, 1, 64, 7, 2, 1),
    "1x1, narrowing": (64, 256, 64, 1, 1, 1),
    "1x1, widening": (16, 256, 1024, 1, 1, 1),
    "1x1, stride 2": (64, 256, 512, 1, 2, 1),
    "3x3, stride 2, early": (64, 64, 128, 3, 2, 1),
    "3x3, stride 2, late": (16, 256, 512, 3, 2, 1),
    "3x3, dilation 2, narrow": (64, 64, 16, 3, 1, 2),
    "3x3, dilation 2": (32, 256, 256, 3, 1, 2),
    "3x3, dilation 4": (32, 512, 512, 3, 1, 4),
    "3x3, depthwise": (64, 304, None, 3, 1, 1),
    "3x3, depthwise, dilation 6": (16, 512, None, 3, 1, 6),
}
# Each is an encoder and a decoder.
NETWORKS = [f"resnet18 {decoder}" for decoder in ("unet", "linknet", "deeplab", "fcn")]
NETWORKS += [f"{encoder} unet" for encoder in ("resnet50", "densenet121", "plain")]

# A function that repeats a subject so many times, and facts such as its number of `parameters`.
Subject = tuple[Callable[[int], None], dict[str, object]]


def resident_bytes() -> int:
    """Returns this process's peak resident memory."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def serve(
    builders: Mapping[str, Callable[..., Subject]], peak_bytes: Callable[[], int] = resident_bytes
) -> None:
    """Repeats a subject for each line of standard input, and prints the seconds for one time.

    A line is a JSON list: the count, a key of `builders`, and that builder's arguments. Each reply
    is a line of JSON, which also holds the peak memory and the subject's facts.
    """
    built: dict[tuple[object, ...], Subject] = {}
    for line in sys.stdin:
        count, kind, *arguments = json.loads(line)
        key = (kind, *arguments)
        if key not in built:
            built.clear()  # The last subject is freed before the next is built.
            built[key] = builders[kind](*arguments)
        start = time.perf_counter()
        built[key][0](count)
        seconds = (time.perf_counter() - start) / count
        reply = {"seconds": seconds, "peak_gb": peak_bytes() / 1e9, **built[key][1]}
        print(json.dumps(reply), flush=True)
