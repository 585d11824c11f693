"""Turns on huge pages for the commands that run a network.

Each step on a CPU maps a few hundred megabytes afresh, and in pages of 4 kB the faults take a third
of its time. glibc asks for pages of 2 MB instead if a variable says so when the process starts.
"""

import os
import platform
import sys

TUNABLE = "glibc.malloc.hugetlb"


def restart_with_huge_pages() -> None:
    """Replaces this process with the same command line under glibc's huge page tunable.

    Call it before any heavy import. It returns at once without glibc, if the tunable is set
    already, or if `sys.argv` is not the process's own command line, as in a notebook.
    """
    tunables = os.environ.get("GLIBC_TUNABLES", "")
    arguments = sys.argv[1:]
    is_own_process = bool(arguments) and sys.orig_argv[-len(arguments) :] == arguments
    if is_own_process and TUNABLE not in tunables and platform.libc_ver()[0] == "glibc":
        environment = os.environ | {"GLIBC_TUNABLES": f"{tunables}:{TUNABLE}=1".lstrip(":")}
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], environment)
