"""Decides which files a command may replace or delete: those that jcxr wrote, and are unchanged.

Before a file is written, its digest goes into a ledger in the folder's hidden `.jcxr`. So whenever
a job is killed, each of its files has a content that the ledger knows. Any other is a person's.
"""

import contextlib
import hashlib
import itertools
import json
import os
import threading
import uuid
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import filelock

from jcxr.errors import InputError
from jcxr.io.files import file_state, write_bytes

STATE = ".jcxr"

_EMPTY = hashlib.sha256().hexdigest()[:16]


class OutputFolder:
    """A folder that a command writes into, and that may hold a person's files too.

    Files are named by their paths below it, with forward slashes. It may be used from several
    threads, and by several processes that have claimed parts of one job.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.state = path / STATE
        # Each job has a ledger of its own, since appending is not atomic on network disks.
        self._ledger = self.state / f"written-{uuid.uuid4().hex}.jsonl"
        self._bytes_read: dict[Path, int] = {}
        # By name and digest: whether jcxr is known to have written it, or is only presumed to.
        self._written: dict[tuple[str, str], bool] = {}
        self._digests: dict[str, tuple[list[object], str]] = {}
        self._mutex = threading.Lock()
        self._gate = filelock.FileLock(self.state / "gate")

    @property
    def has_ledger(self) -> bool:
        """Whether anything was written here through a ledger. Version 1 folders have none."""
        return any(self.state.glob("written-*.jsonl"))

    @contextlib.contextmanager
    def claimed(self, job: str = "", part: str = "") -> Iterator[None]:
        """Holds the folder until the block or the process ends.

        Only other parts of the same `job`, such as shards, may hold it at the same time.

        Raises:
            InputError: if another job holds it.
        """
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file. Choose a folder.")
        own = self.state / f"{job}.{part}.lock"
        lock = filelock.FileLock(own)
        with self.exclusively():
            for other in self.state.glob("*.lock"):
                is_partner = bool(job) and other.name.startswith(f"{job}.") and other != own
                if not is_partner and is_locked(other):
                    raise InputError(
                        f"Another process is working in {self.path}. Wait for it, or choose "
                        "another folder."
                    )
            lock.acquire()
        try:
            yield
        finally:
            with self.exclusively():
                lock.release()
                own.unlink(missing_ok=True)

    def exclusively(self) -> filelock.BaseFileLock:
        """Returns a lock for the moments in which the parts of a job must take turns."""
        self.state.mkdir(parents=True, exist_ok=True)
        return self._gate

    def is_foreign(self, name: str) -> bool:
        """Whether there is a file of this name that jcxr did not write, or that has changed."""
        digest = self._digest(name)
        if digest is None or digest == _EMPTY:  # A power cut may leave a file empty.
            return False
        if (name, digest) not in self._written:
            self._read_ledgers()
        return (name, digest) not in self._written

    def require_replaceable(self, names: Iterable[str]) -> None:
        """Raises `InputError` if any of `names` is foreign."""
        for name in filter(self.is_foreign, names):
            raise InputError(
                f"{self.path / name} was changed, or is not jcxr's, and this would overwrite it. "
                "Move it, or choose another folder."
            )

    def offer(self, name: str, content: bytes, *, sync: bool = False) -> bool:
        """Writes a file, unless a foreign one of other content is there. Returns whether it did."""
        digest = hashlib.sha256(content).hexdigest()[:16]
        if self._digest(name) != digest:
            if self.is_foreign(name):
                return False
            self._set_aside_if_presumed(name)
        self._record(name, digest, known=True, sync=sync)
        write_bytes(self.path / name, content, sync=sync)
        return True

    def write(self, files: Mapping[str, bytes | str]) -> None:
        """Writes `files` by name, each whole or not at all.

        Raises:
            InputError: before it writes any, if one would replace a foreign file.
        """
        self.require_replaceable(files)
        for name, content in files.items():
            if isinstance(content, str):
                content = content.encode(errors="backslashreplace")
            if not self.offer(name, content, sync=True):
                self.require_replaceable([name])

    def remove(self, name: str) -> None:
        """Deletes a file, unless it is foreign."""
        if self._digest(name) is not None and not self.is_foreign(name):
            self._set_aside_if_presumed(name)
            (self.path / name).unlink(missing_ok=True)

    def adopt(self, names: Iterable[str], *, known: bool) -> None:
        """Lets files that are in no ledger be replaced, as they are now.

        Args:
            known: whether nothing in them can be lost. If not, each is renamed to
                `NAME.earlier.EXTENSION` when it would be replaced or deleted.
        """
        for name in filter(self.is_foreign, names):
            if digest := self._digest(name):
                self._record(name, digest, known=known, sync=False)

    def _digest(self, name: str) -> str | None:
        """Hashes a file. It is None if there is none, and empty if it cannot be read."""
        path = os.path.join(self.path, name)
        if not (state := file_state(path)):
            return "" if os.path.islink(path) else None
        cached_state, digest = self._digests.get(name, (None, ""))
        if cached_state == state:
            return digest
        if not os.path.isfile(path):
            return ""
        try:
            with open(path, "rb") as file:
                digest = hashlib.file_digest(file, "sha256").hexdigest()[:16]
        except OSError:
            return ""
        self._digests[name] = state, digest
        return digest

    def _set_aside_if_presumed(self, name: str) -> None:
        if self._written.get((name, self._digest(name) or ""), True):
            return
        path = self.path / name
        endings = (f".earlier{number or ''}{path.suffix}" for number in itertools.count())
        path.rename(next(new for new in map(path.with_suffix, endings) if not new.exists()))

    def _record(self, name: str, digest: str, *, known: bool, sync: bool) -> None:
        with self._mutex:
            if self._written.get((name, digest)):
                return
            self.state.mkdir(parents=True, exist_ok=True)
            with self._ledger.open("a") as ledger:
                print(json.dumps([name, digest, known]), file=ledger, flush=True)
                if sync:
                    os.fsync(ledger.fileno())
            self._written[name, digest] = known

    def _read_ledgers(self) -> None:
        """Reads the lines that other jobs have added since the last call."""
        with self._mutex:
            for path in set(self.state.glob("written-*.jsonl")) - {self._ledger}:
                with path.open("rb") as lines:
                    lines.seek(self._bytes_read.get(path, 0))
                    for line in itertools.takewhile(lambda line: line.endswith(b"\n"), lines):
                        self._bytes_read[path] = self._bytes_read.get(path, 0) + len(line)
                        with contextlib.suppress(ValueError, TypeError):  # It is damaged.
                            name, digest, known = json.loads(line)
                            self._written[name, digest] = known or self._written.get(
                                (name, digest), False
                            )


def is_locked(path: Path) -> bool:
    """Whether a living process holds the lock file `path`."""
    try:
        with filelock.FileLock(path).acquire(blocking=False):
            return False
    except filelock.Timeout:
        return True
