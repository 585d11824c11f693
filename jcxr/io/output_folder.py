"""Decides which files a command may replace or delete: those that jcxr wrote, and are unchanged.

Before a file is written, its digest goes into a ledger in the folder's hidden `.jcxr`. So whenever
a job is killed, each of its files has a content that the ledger knows. Any other file is a
person's, and is called foreign.
"""

import contextlib
import hashlib
import itertools
import json
import os
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

import filelock

from jcxr.errors import InputError
from jcxr.io.files import atomic_path, file_state, write_bytes
from jcxr.runtime import cluster

STATE_FOLDER = ".jcxr"  # The hidden folder of ledgers and locks.

_DIGEST_LENGTH = 16
_EMPTY_FILE_DIGEST = hashlib.sha256().hexdigest()[:_DIGEST_LENGTH]


class OutputFolder:
    """Writes and deletes files in a folder, without harming a person's files in it.

    Files are named by their paths below the folder, with forward slashes. It may be used from
    several threads, and by several processes that have claimed parts of one job.

    Attributes:
        path: the folder, which need not exist yet.
        state: its hidden subfolder for ledgers, locks and other bookkeeping.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.state = path / STATE_FOLDER
        # Each job has a ledger of its own, since appending is not atomic on network disks.
        self._ledger = self.state / f"written-{uuid.uuid4().hex}.jsonl"
        self._bytes_read: dict[Path, int] = {}
        # By name and digest: whether jcxr is known to have written it, or is only presumed to.
        self._written: dict[tuple[str, str], bool] = {}
        # By name: the file's state when it was last hashed, and its digest then.
        self._digest_cache: dict[str, tuple[list[object], str]] = {}
        self._mutex = threading.Lock()
        self._folder_lock = filelock.FileLock(self.state / "gate")

    @property
    def has_ledger(self) -> bool:
        """Tells whether anything was written here through a ledger. Format 1 folders have none."""
        return any(self.state.glob("written-*.jsonl"))

    @contextlib.contextmanager
    def claimed(self, job: str = "", part: str = "") -> Iterator[None]:
        """Locks the folder against other jobs until the block or the process ends.

        Args:
            job: names a job whose parts may hold the folder at the same time; empty for none.
            part: names this process's part of that job, such as a shard.

        Raises:
            InputError: if another job or the same part holds it, or if it is a file.
        """
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file. Choose a folder.")
        own_path = self.state / f"{job}.{part}.lock"
        lock = filelock.FileLock(own_path)
        with self.exclusively():
            for other in self.state.glob("*.lock"):
                is_same_job = bool(job) and other.name.startswith(f"{job}.")
                is_other_part = is_same_job and other != own_path
                if not is_other_part and is_locked(other):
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
                own_path.unlink(missing_ok=True)

    def exclusively(self) -> filelock.BaseFileLock:
        """Returns a lock for the moments in which the parts of a job must take turns."""
        self.state.mkdir(parents=True, exist_ok=True)
        return self._folder_lock

    def is_foreign(self, name: str) -> bool:
        """Tells whether a file of this name exists that jcxr did not write, or that has changed."""
        digest = self.digest(name)
        if digest is None or digest == _EMPTY_FILE_DIGEST:  # A power cut may leave a file empty.
            return False
        if (name, digest) not in self._written:
            self._read_ledgers()
        return (name, digest) not in self._written

    def require_replaceable(self, names: Iterable[str]) -> None:
        """Raises `InputError` if any of `names` is foreign."""
        foreign = next(filter(self.is_foreign, names), None)
        if foreign is not None:
            raise InputError(
                f"{self.path / foreign} was changed, or is not jcxr's, and this would overwrite "
                "it. Move it, or choose another folder."
            )

    def offer(self, name: str, content: bytes, *, sync: bool = False) -> bool:
        """Writes a file, unless a foreign one of other content is there.

        Args:
            sync: whether to wait until it is on the disk, so that it survives a power cut.

        Returns:
            Whether it was written.
        """
        digest = hashlib.sha256(content).hexdigest()[:_DIGEST_LENGTH]
        if self.digest(name) != digest:
            if self.is_foreign(name):
                return False
            self._back_up_if_presumed(name)
        self._record(name, digest, known=True, sync=sync)
        write_bytes(self.path / name, content, sync=sync)
        return True

    def write_pieces(self, name: str, pieces: Iterable[bytes]) -> None:
        """Writes one file as `write` does, without holding its content in memory."""
        self.require_replaceable([name])
        hasher = hashlib.sha256()
        with atomic_path(self.path / name) as temporary, temporary.open("wb") as file:
            for piece in pieces:
                hasher.update(piece)
                file.write(piece)
            file.flush()
            os.fsync(file.fileno())
            self._record(name, hasher.hexdigest()[:_DIGEST_LENGTH], known=True, sync=True)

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
        if self.digest(name) is not None and not self.is_foreign(name):
            self._back_up_if_presumed(name)
            (self.path / name).unlink(missing_ok=True)

    def adopt(self, names: Iterable[str], *, known: bool) -> None:
        """Enters existing files in the ledger as they are now, so that they may be replaced.

        Args:
            known: whether it is certain that they hold no work of a person's. If not, each is
                renamed to `NAME.earlier.EXTENSION` when it would be replaced or deleted.
        """
        for name in filter(self.is_foreign, names):
            if digest := self.digest(name):
                self._record(name, digest, known=known, sync=False)

    def digest(self, name: str) -> str | None:
        """Hashes a file. Returns None if there is none, and an empty string if it is unreadable."""
        path = os.path.join(self.path, name)
        if not (state := file_state(path)):
            return "" if os.path.islink(path) else None
        cached_state, digest = self._digest_cache.get(name, (None, ""))
        if cached_state == state:
            return digest
        if not os.path.isfile(path):
            return ""
        try:
            with open(path, "rb") as file:
                digest = hashlib.file_digest(file, "sha256").hexdigest()[:_DIGEST_LENGTH]
        except OSError:
            return ""
        self._digest_cache[name] = state, digest
        return digest

    def _back_up_if_presumed(self, name: str) -> None:
        """Renames a file to a free `.earlier` name, if it is only presumed to be jcxr's."""
        is_known = self._written.get((name, self.digest(name) or ""), True)
        if is_known:
            return
        path = self.path / name
        for number in itertools.count():
            backup = path.with_suffix(f".earlier{number or ''}{path.suffix}")
            if not backup.exists():
                path.rename(backup)
                return

    def _record(self, name: str, digest: str, *, known: bool, sync: bool) -> None:
        """Appends a file's digest to this job's ledger, unless it is known already."""
        with self._mutex:
            if self._written.get((name, digest)):
                return
            self.state.mkdir(parents=True, exist_ok=True)
            with self._ledger.open("a") as ledger:
                ledger.write(json.dumps([name, digest, known]) + "\n")
                ledger.flush()
                if sync:
                    os.fsync(ledger.fileno())
            self._written[name, digest] = known

    def _read_ledgers(self) -> None:
        """Reads the lines that other jobs have added since the last call."""
        with self._mutex:
            for path in set(self.state.glob("written-*.jsonl")) - {self._ledger}:
                self._read_ledger(path)

    def _read_ledger(self, path: Path) -> None:
        """Reads the new lines of one ledger, and passes over any that is damaged."""
        with path.open("rb") as lines:
            lines.seek(self._bytes_read.setdefault(path, 0))
            for line in lines:
                if not line.endswith(b"\n"):  # Its job may still be writing it.
                    break
                self._bytes_read[path] += len(line)
                with contextlib.suppress(ValueError, TypeError):
                    name, digest, known = json.loads(line)
                    was_known = self._written.get((name, digest), False)
                    self._written[name, digest] = known or was_known


def is_locked(path: Path) -> bool:
    """Tells whether a living process holds the lock file `path`."""
    try:
        with filelock.FileLock(path).acquire(blocking=False):
            return False
    except filelock.Timeout:
        return True


@contextlib.contextmanager
def held_by_first_process(
    folder: Path, take: Callable[[OutputFolder, contextlib.ExitStack], None]
) -> Iterator[OutputFolder]:
    """Gives `folder` to every process of a job, once the first, which alone writes, has taken it.

    Args:
        take: checks and claims the folder. What it enters into the stack lasts as the block does.
    """
    out = OutputFolder(folder)
    with contextlib.ExitStack() as held:
        cluster.on_first(take, out, held)
        yield out
