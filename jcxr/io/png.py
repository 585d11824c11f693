"""Takes the colour profile and the text out of a PNG file, so that their size does not matter.

Pillow refuses a file in which one of them inflates to over 1 MB, and that limit belongs to the
whole process. jcxr needs none of them, except for text that says which way up the picture is.
"""

import io
import struct
import zlib
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from jcxr.io.encoded_file import EncodedFile

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_HEADER = struct.Struct(">I4s")
_CHECKSUM = struct.Struct(">I")
_TEXT = (b"tEXt", b"zTXt", b"iTXt")
_METADATA = (b"iCCP", *_TEXT)
_MAX_KEYWORD_BYTES = 80

# Pillow looks for an orientation under these keywords, and accepts 64 MB of uncompressed text.
_HEX_EXIF = b"Raw profile type exif"
_ORIENTATION_KEYWORDS = (b"XML:com.adobe.xmp", b"exif", _HEX_EXIF)
_MAX_TEXT_BYTES = 16 * 2**20


class _Chunk(NamedTuple):
    """Locates a chunk by its type, the offset of its header and the length of its data."""

    kind: bytes
    start: int
    length: int


def without_metadata(picture: EncodedFile) -> bytes | None:
    """Returns the file without its profile and text, or None if it is no PNG or has neither.

    The first 16 MB of any text that may give an orientation stay, uncompressed. No other
    metadata is read or inflated.
    """
    with picture.open() as file:
        if file.read(len(_SIGNATURE)) != _SIGNATURE:
            return None
        if not any(chunk.kind in _METADATA for chunk in _chunks(file)):
            return None
        copy = io.BytesIO()
        copy.write(_SIGNATURE)
        wanted = set(_ORIENTATION_KEYWORDS)
        for chunk in _chunks(file):
            if chunk.kind not in _METADATA:
                file.seek(chunk.start)
                copy.write(file.read(_HEADER.size + chunk.length + _CHECKSUM.size))
            elif chunk.kind in _TEXT:
                keyword = _read_data(file, chunk, _MAX_KEYWORD_BYTES).partition(b"\0")[0]
                if keyword in wanted:
                    wanted.remove(keyword)
                    copy.write(_encode_text_chunk(keyword, _read_text(file, chunk)))
        return copy.getvalue()


def _chunks(file: BinaryIO) -> Iterator[_Chunk]:
    """Lists the chunks from their headers. In a file that is cut short, so is the last chunk."""
    start = len(_SIGNATURE)
    end = file.seek(0, io.SEEK_END)
    while start + _HEADER.size <= end:
        file.seek(start)
        length, kind = _HEADER.unpack(file.read(_HEADER.size))
        yield _Chunk(kind, start, min(length, end - start))
        if kind == b"IEND" or not kind.isalpha():
            return
        start += _HEADER.size + length + _CHECKSUM.size


def _read_data(file: BinaryIO, chunk: _Chunk, limit: int) -> bytes:
    """Reads up to `limit` bytes of a chunk's data."""
    file.seek(chunk.start + _HEADER.size)
    return file.read(min(chunk.length, limit))


def _read_text(file: BinaryIO, chunk: _Chunk) -> bytes:
    """Reads the start of a text chunk's text. Text that cannot be inflated counts as empty."""
    keyword, _, text = _read_data(file, chunk, _MAX_TEXT_BYTES).partition(b"\0")
    is_whole = chunk.length <= _MAX_TEXT_BYTES
    is_compressed = chunk.kind == b"zTXt"
    if chunk.kind == b"zTXt":  # A byte for the method comes first.
        text = text[1:]
    elif chunk.kind == b"iTXt":  # A flag, a method, a language and a translation come first.
        is_compressed = text[:1] == b"\1"
        text = text[2:].split(b"\0", 2)[-1]
    if is_compressed:
        inflater = zlib.decompressobj()
        try:
            text = inflater.decompress(text, _MAX_TEXT_BYTES)
        except zlib.error:
            return b""
        is_whole = inflater.eof
    if keyword == _HEX_EXIF and not is_whole:  # The cut must not part a byte's two digits.
        return text.rpartition(b"\n")[0]
    return text


def _encode_text_chunk(keyword: bytes, text: bytes) -> bytes:
    """Encodes an uncompressed text chunk."""
    data = keyword + b"\0" + text
    checksum = _CHECKSUM.pack(zlib.crc32(b"tEXt" + data))
    return _HEADER.pack(len(data), b"tEXt") + data + checksum
