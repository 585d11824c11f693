"""Holds settings of glibc's allocator, for the processes that are timed."""

from jcxr.runtime.huge_pages import TUNABLE

# `jcxr train` sets the first for itself. PyTorch gains from both, and most from the second.
HUGE_PAGES = {"GLIBC_TUNABLES": f"{TUNABLE}=1"}
KEEP_MEMORY = {
    "MALLOC_ARENA_MAX": "1",
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(2**36),
}
