"""Returns freed memory to the system."""

import ctypes
import platform


def return_freed_memory() -> None:
    """Compiling frees half a gigabyte in small pieces, which glibc would keep and never use."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
