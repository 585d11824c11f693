"""Returns freed memory to the operating system."""

import ctypes
import platform


def return_freed_memory() -> None:
    """Asks glibc to release its free memory, and does nothing with another C library.

    Compiling frees half a gigabyte in small blocks, which glibc would keep and never use.
    """
    library, _ = platform.libc_ver()
    if library == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
