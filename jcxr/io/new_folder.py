"""Creates a folder atomically, and leaves no draft behind however the job ends."""

import contextlib
import shutil
import subprocess
import sys
import uuid
from collections.abc import Iterator
from pathlib import Path

import filelock

from jcxr.errors import InputError
from jcxr.io.files import digest_of
from jcxr.io.output_folder import is_locked

# A process that deletes the draft once its input ends, which is when the job's process does,
# even under `kill -9`.
_WATCHDOG = "import shutil, sys; sys.stdin.read(); shutil.rmtree(sys.argv[1], ignore_errors=True)"


@contextlib.contextmanager
def new_folder(folder: Path) -> Iterator[Path]:
    """Yields a hidden draft beside `folder`, which becomes `folder` only once it is filled.

    Raises:
        InputError: if `folder` holds anything, or another process is making it.
    """
    _require_empty(folder)
    target = folder.resolve()
    prefix = f".jcxr-draft-{digest_of(target.name)}-"
    for earlier in target.parent.glob(f"{prefix}*"):
        if is_locked(earlier / "lock"):
            raise InputError(f"Another process is making {folder}. Wait, or choose a new folder.")
        shutil.rmtree(earlier, ignore_errors=True)  # A power cut left it.
    scratch = target.with_name(prefix + uuid.uuid4().hex[:8])
    with _removed_afterwards(scratch), filelock.FileLock(scratch / "lock"):
        (scratch / "draft").mkdir()
        yield scratch / "draft"
        _require_empty(folder)
        (scratch / "draft").replace(target)


def _require_empty(folder: Path) -> None:
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(f"{folder} exists already. Choose a new folder.")


@contextlib.contextmanager
def _removed_afterwards(folder: Path) -> Iterator[None]:
    """Makes `folder`, and removes it afterwards. If this process is killed, a second one does."""
    command = [sys.executable, "-I", "-S", "-c", _WATCHDOG, str(folder)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True):
        try:
            folder.mkdir(parents=True)
            yield
        finally:
            shutil.rmtree(folder, ignore_errors=True)
