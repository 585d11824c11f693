"""Lists the settings at which a PyTorch peer is timed. Every benchmark counts the fastest.

A setting is words joined by hyphens: a precision, then perhaps `compiled` and `graphed`, then
perhaps one of `ALLOCATORS`. The peer finds it in its environment; see `torch_setting`.
"""

import math
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from jcxr.runtime.huge_pages import TUNABLE

# Settings of glibc's allocator. `jcxr train` and `jcxr predict` set the first for themselves.
HUGE_PAGES = {"GLIBC_TUNABLES": f"{TUNABLE}=1"}
KEEP_MEMORY = {
    "MALLOC_ARENA_MAX": "1",
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(2**36),
}
ALLOCATORS = {"huge": HUGE_PAGES, "kept": KEEP_MEMORY}

GPU_SETTINGS = ("bfloat16", "bfloat16-compiled", "bfloat16-compiled-graphed")


def cpu_settings() -> list[str]:
    """Lists the settings for this CPU, the likeliest to be fastest first.

    Without instructions for bfloat16, PyTorch takes many times as long in it, so it is left out.
    """
    has_bfloat16 = "_bf16" in Path("/proc/cpuinfo").read_text()
    precisions = ["bfloat16", "float32"] if has_bfloat16 else ["float32"]
    kept = [f"{each}{mode}-kept" for mode in ("", "-compiled") for each in precisions]
    return [*kept, f"{precisions[0]}-huge", precisions[0]]


def variables(setting: str) -> dict[str, str]:
    """Returns what to add to the environment of a peer's process, to give it a `setting`."""
    return {"PEER_SETTING": setting} | ALLOCATORS.get(setting.rpartition("-")[2], {})


def fastest_process(settings: Sequence[str], run: Callable[[str, float | None], float]) -> str:
    """Returns the setting at which a whole process is fastest. One that fails is passed over.

    Args:
        run: maps a setting and a time limit, which is the best time so far, to seconds.
    """
    seconds: dict[str, float] = {}
    for setting in settings:
        try:
            seconds[setting] = run(setting, min(seconds.values(), default=None))
            print(f"  {setting}: {seconds[setting]:.1f} s", file=sys.stderr)
        except subprocess.TimeoutExpired:
            print(f"  {setting}: slower", file=sys.stderr)
        except subprocess.CalledProcessError:
            print(f"  {setting}: failed", file=sys.stderr)
    return min(settings, key=lambda setting: seconds.get(setting, math.inf))
