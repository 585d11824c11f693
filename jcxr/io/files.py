"""Finds pictures in folders, and writes files atomically so that a failure keeps the old ones."""

import contextlib
import errno
import hashlib
import json
import os
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from jcxr.errors import InputError

_IMAGE_EXTENSIONS = {
    ".png",
    ".jpg",
    ".jpeg",
    ".tif",
    ".tiff",
    ".bmp",
    ".gif",
    ".dcm",
    ".dicom",
    ".img",
}
_SIDECAR_EXTENSIONS = {
    ".csv",
    ".tsv",
    ".xlsx",
    ".txt",
    ".md",
    ".json",
    ".xml",
    ".html",
    ".log",
    ".ini",
}
_SIDECAR_NAMES = {"dicomdir", "thumbs.db", "license", "readme", "__macosx", "icon\r"}


def require_folder(folder: Path) -> None:
    """Raises `InputError` unless `folder` is an existing folder."""
    if not folder.is_dir():
        raise InputError(f"There is no folder {folder}. Check the path.")


def file_state(path: str) -> list[object]:
    """Returns a file's absolute path, size and timestamps, which change whenever it does.

    The list is empty if the file cannot be found.
    """
    try:
        status = os.stat(path)
    except OSError:
        return []
    return [os.path.abspath(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def digest_of(value: object) -> str:
    """Hashes the repr of plain values to 16 hexadecimal digits, the same in every process."""
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]


def picture_id(name: str) -> str:
    """Returns a file name without its image extension.

    Any other extension stays, since DICOM files are often named by a dotted UID.
    """
    stem, extension = os.path.splitext(name)
    return stem if extension.lower() in _IMAGE_EXTENSIONS else name


def is_hidden_or_sidecar(name: str) -> bool:
    """Tells whether a name is hidden, or is that of a note or index such as lies beside films."""
    name = name.lower()
    _, extension = os.path.splitext(name)
    return name.startswith(".") or name in _SIDECAR_NAMES or extension in _SIDECAR_EXTENSIONS


def find_pictures(folder: Path, skip: Callable[[Path], bool] = lambda _: False) -> list[str]:
    """Lists the files below `folder` that may be pictures, whatever their extensions.

    Args:
        skip: says whether to pass over a subfolder.

    Returns:
        Sorted paths, relative to `folder` and with forward slashes. An unreadable subfolder is
        listed as if it were a file, so that it is reported.
    """

    def walk(path: str, prefix: str, ancestors: tuple[str, ...]) -> Iterator[str]:
        real_path = os.path.realpath(path)
        if real_path in ancestors:  # A link back up the tree.
            return
        if prefix and not os.access(path, os.R_OK | os.X_OK):
            yield prefix.rstrip("/")  # Reading it will name the cause.
            return
        for entry in list(os.scandir(path)):
            if is_hidden_or_sidecar(entry.name):
                continue
            if not os.path.isdir(entry):
                yield prefix + entry.name
            elif not skip(Path(entry.path)):
                yield from walk(entry.path, f"{prefix}{entry.name}/", (*ancestors, real_path))

    return sorted(walk(str(folder), "", ()))


@contextlib.contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yields a temporary path, which replaces `path` only if the block ends without an error.

    Raises:
        OSError: if writing fails. It names `path`, and not the temporary file.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        yield temporary
        temporary.replace(path)
    except OSError as error:
        raise OSError(error.errno or errno.EIO, error.strerror or str(error), str(path)) from None
    finally:
        temporary.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes, *, sync: bool = True) -> None:
    """Writes `path` whole or not at all. With `sync`, that holds even if the power fails."""
    with atomic_path(path) as temporary, temporary.open("wb") as file:
        file.write(content)
        if sync:
            file.flush()
            os.fsync(file.fileno())


def write_text(path: Path, text: str) -> None:
    """Writes `text` atomically as UTF-8, and escapes what cannot be encoded."""
    write_bytes(path, text.encode(errors="backslashreplace"))


def format_json(value: Any) -> str:
    """Formats `value` as indented JSON, and raises `ValueError` for NaN or infinity."""
    return json.dumps(value, indent=2, allow_nan=False) + "\n"


def write_json(path: Path, value: Any) -> None:
    """Writes `value` atomically as indented JSON."""
    write_text(path, format_json(value))
