"""Finding pictures in folders, and writing files so that a failure leaves the old ones whole."""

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

_PICTURES = {".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".gif", ".dcm", ".dicom", ".img"}
_SIDE_FILES = {".csv", ".tsv", ".xlsx", ".txt", ".md", ".json", ".xml", ".html", ".log", ".ini"}
_SIDE_NAMES = {"dicomdir", "thumbs.db", "license", "readme", "__macosx", "icon\r"}


def require_folder(folder: Path) -> None:
    if not folder.is_dir():
        raise InputError(f"There is no folder {folder}. Check the path.")


def file_state(path: str) -> list[object]:
    """Facts that change whenever a file does. One that cannot be found has none."""
    try:
        status = os.stat(path)
    except OSError:
        return []
    return [os.path.abspath(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def digest_of(facts: object) -> str:
    """A short name for plain values, which is the same in every process."""
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:16]


def picture_id(name: str) -> str:
    """`name` less a known image extension. DICOM files are often named by a dotted UID."""
    stem, extension = os.path.splitext(name)
    return stem if extension.lower() in _PICTURES else name


def is_incidental(name: str) -> bool:
    """Whether a file or folder is hidden, or a note or index of the kinds that lie beside films."""
    name = name.lower()
    return name.startswith(".") or name in _SIDE_NAMES or os.path.splitext(name)[1] in _SIDE_FILES


def find_pictures(folder: Path, skip: Callable[[Path], bool] = lambda _: False) -> list[str]:
    """Lists all that may be pictures, sorted, relative to `folder` and with forward slashes.

    Args:
        skip: says whether to pass over a folder below it.
    """

    def walk(path: str, prefix: str, above: tuple[str, ...]) -> Iterator[str]:
        real = os.path.realpath(path)
        if real in above:  # A link back up the tree.
            return
        if prefix and not os.access(path, os.R_OK | os.X_OK):
            yield prefix.rstrip("/")  # Reading it will name the cause.
            return
        for entry in list(os.scandir(path)):
            if is_incidental(entry.name):
                continue
            if not os.path.isdir(entry):
                yield prefix + entry.name
            elif not skip(Path(entry.path)):
                yield from walk(entry.path, f"{prefix}{entry.name}/", (*above, real))

    return sorted(walk(str(folder), "", ()))


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a temporary path, which takes the place of `path` only once it is written whole."""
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
    with replacing(path) as temporary, temporary.open("wb") as file:
        file.write(content)
        if sync:
            file.flush()
            os.fsync(file.fileno())


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode(errors="backslashreplace"))


def format_json(value: Any) -> str:
    return json.dumps(value, indent=2, allow_nan=False) + "\n"


def write_json(path: Path, value: Any) -> None:
    write_text(path, format_json(value))
