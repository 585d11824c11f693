"""Makes names of any length and alphabet fit for DICOM's text elements."""

import re

from jcxr.io.files import digest_of

_LONG_STRING_BYTES = 64


def printable(text: str) -> str:
    """Replaces control characters, bytes that were not decoded, and DICOM's value separator."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\\]", "_", text).strip() or "_"


def long_string(text: str) -> str:
    """Fits `text` into an LO element. Text that had to change ends in a digest, to stay distinct.

    The limit is 64 characters, but some readers count bytes.
    """
    encoded = printable(text).encode()
    if len(encoded) <= _LONG_STRING_BYTES and printable(text) == text:
        return text
    ending = f"~{digest_of(text)[:8]}"
    return encoded[: _LONG_STRING_BYTES - len(ending)].decode(errors="ignore") + ending
