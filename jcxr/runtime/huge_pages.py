"""Huge pages for the commands that run a network.

Each step on a CPU maps a few hundred megabytes afresh, and in pages of 4 kB the faults take a third
of its time. glibc asks for pages of 2 MB instead if a variable says so when the process starts.
"""

import os
import platform
import sys

TUNABLE = "glibc.malloc.hugetlb"


def restart_with_huge_pages() -> None:
    """Replaces this process, which has imported nothing heavy yet, with one that has them."""
    tunables = os.environ.get("GLIBC_TUNABLES", "")
    words = sys.argv[1:]
    is_own_process = bool(words) and sys.orig_argv[-len(words) :] == words  # Not a notebook's.
    if is_own_process and TUNABLE not in tunables and platform.libc_ver()[0] == "glibc":
        variables = os.environ | {"GLIBC_TUNABLES": f"{tunables}:{TUNABLE}=1".lstrip(":")}
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], variables)
