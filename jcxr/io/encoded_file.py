"""Gives the decoders one view of a file, whether it is on disk or in memory."""

import io
import os
from typing import Any, BinaryIO, NamedTuple

from jcxr.errors import InputError


class EncodedFile(NamedTuple):
    """Holds the path or the content of a file that has not been decoded yet.

    Attributes:
        name: what messages call the file. For a file on disk, it is the path.
        content: the whole file, or None if it is on disk.
    """

    name: str
    content: bytes | None = None

    def open(self) -> BinaryIO:
        """Opens the file for reading from its start."""
        return open(self.name, "rb") if self.content is None else io.BytesIO(self.content)

    def path_or_stream(self) -> str | BinaryIO:
        """Returns the argument for a library that takes either, and reads a path lazily."""
        return self.name if self.content is None else io.BytesIO(self.content)

    def size(self) -> int:
        """Returns the file's length in bytes."""
        return os.path.getsize(self.name) if self.content is None else len(self.content)

    def read_bytes(self) -> bytes:
        """Returns the whole file."""
        with self.open() as stream:
            return stream.read()


def from_stream(stream: Any, name: str) -> EncodedFile:
    """Reads a binary file object into memory, and leaves it open.

    One that can seek is read from its start and put back where it was, so it may be read again.
    Any other is read from where it is.

    Raises:
        InputError: if it is in text mode, closed, unreadable or used up.
    """
    try:
        if isinstance(stream, io.TextIOBase) or isinstance(stream.read(0), str):
            raise InputError(f'{name} is open in text mode. Open it with mode "rb".')
        position = _rewind(stream)
        content = stream.read()
        if position is not None:
            stream.seek(position)
    except (OSError, ValueError, EOFError, TypeError) as error:
        cause = "it is closed" if getattr(stream, "closed", False) else error
        raise InputError(f'{name} cannot be read ({cause}). Open it with mode "rb".') from None
    if not content and position is None:
        raise InputError(
            f"{name} is empty or has been read already, and cannot seek. Open it again, or keep "
            "its bytes and pass those."
        )
    return EncodedFile(name, bytes(content))


def _rewind(stream: Any) -> int | None:
    """Seeks to the start and returns the former position, or None if `stream` cannot seek."""
    try:
        position = stream.tell()
        stream.seek(0)
    except (OSError, AttributeError):
        return None
    return position
