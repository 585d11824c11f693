"""What is timed, and how a side answers. It needs only the standard library."""

import json
import sys
import time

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


def serve(builders):
    """For each line on standard input, repeats a subject and reports the seconds for one time.

    A builder returns a function that repeats its subject, and its number of parameters.
    """
    built = None
    for line in sys.stdin:
        count, kind, *subject = request = json.loads(line)
        if built != request[1:]:
            built, repeat = request[1:], None
            repeat, parameters = builders[kind](*subject)
        start = time.perf_counter()
        repeat(count)
        seconds = (time.perf_counter() - start) / count
        print(json.dumps({"seconds": seconds, "parameters": parameters}), flush=True)
