"""Keeps what is slow to work out in the user's cache folder, which is safe to delete."""

import contextlib
import functools
import hashlib
import os
import uuid
from collections.abc import Callable
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]


def cache_folder(name: str) -> Path | None:
    """Makes and returns one subfolder of the cache, or None if it cannot be written to."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "jcxr", name)
    with contextlib.suppress(OSError):  # A read-only home costs only time.
        folder.mkdir(parents=True, exist_ok=True)
    return folder if os.access(folder, os.W_OK) else None


def cached_bytes(key: object, make: Callable[[], bytes]) -> bytes:
    """Returns `make()`, or what it gave for `key` in any process that ran this same code of jcxr's.

    An entry that is missing or damaged is made again.

    Args:
        key: plain values, whose repr and jcxr's code determine all that `make` returns.
    """
    folder = cache_folder("traced")
    if not folder:
        return make()
    path = folder / hashlib.sha256(ascii((_code_digest(), key)).encode()).hexdigest()
    with contextlib.suppress(OSError):
        stored = path.read_bytes()
        checksum, content = stored[:32], stored[32:]
        if checksum == hashlib.sha256(content).digest():
            return content
    content = make()
    with contextlib.suppress(OSError):
        unfinished = folder / f".{uuid.uuid4().hex}.part"
        unfinished.write_bytes(hashlib.sha256(content).digest() + content)
        unfinished.replace(path)
    return content


@functools.cache
def _code_digest() -> str:
    return hashlib.sha256(
        b"".join(map(Path.read_bytes, sorted(_PACKAGE.rglob("*.py"))))
    ).hexdigest()
