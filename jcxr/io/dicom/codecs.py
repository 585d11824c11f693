"""Stored pixel values, whatever their compression.

imagecodecs decodes every kind that films come in, is not under the GPL, raises on a damaged stream
and lets other threads run meanwhile.
"""

import struct

import imagecodecs
import numpy as np
import pydicom
from pydicom import uid
from pydicom.encaps import generate_frames

from jcxr.errors import InputError
from jcxr.io.film import check_extent

_END_OF_IMAGE = b"\xff\xd9"
_J2K_SIZE = b"\xff\x4f\xff\x51"
_DECODERS = {
    **dict.fromkeys(uid.JPEGTransferSyntaxes, "jpeg_decode"),
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, "jpegls_decode"),
    **dict.fromkeys(uid.JPEG2000TransferSyntaxes, "jpeg2k_decode"),
}


def stored_values(path: str, header: pydicom.Dataset) -> np.ndarray:
    """One frame, as integers (H, W) or RGB (H, W, 3), without the bits that are not its own."""
    syntax = header.file_meta.TransferSyntaxUID
    if syntax not in (*_DECODERS, *uid.UncompressedTransferSyntaxes, uid.RLELossless):
        name = syntax.name if syntax.keyword else "a private transfer syntax"
        raise InputError(f"{path} is in {name}, which jcxr cannot decode. Export it uncompressed.")
    shape = (header.Rows, header.Columns, *[3] * (header.get("SamplesPerPixel") == 3))
    bits = header.get("BitsStored") or header.BitsAllocated
    high = min(max((header.get("HighBit") or 0) + 1, bits), header.BitsAllocated)
    try:
        if syntax in _DECODERS:
            values = _decompress(header, _DECODERS[syntax], shape)
        else:
            values = pydicom.pixels.pixel_array(header, bits_stored=high)
            values = values >> (high - bits) if high > bits else values
    except Exception:  # Each decoder has kinds of its own.
        raise InputError(
            f"{path} has pixels that are cut short or damaged ({syntax.name}). Export it again."
        ) from None
    if values.shape != shape:  # It has more frames than its header admits.
        check_extent(path, height=1, width=1, frames=len(values))
    return values


def _decompress(header: pydicom.Dataset, decoder: str, shape: tuple[int, ...]) -> np.ndarray:
    stream = next(generate_frames(header.PixelData, number_of_frames=1))
    if _END_OF_IMAGE not in stream[-1024:]:  # JPEG's decoder would fill the rest with grey.
        raise EOFError
    if decoder == "jpeg2k_decode":  # It alone decodes before it looks at the room.
        right, bottom, left, top = struct.unpack_from(">4I", stream, stream.index(_J2K_SIZE) + 8)
        if (bottom - top, right - left) != shape[:2]:
            raise ValueError
    room = np.empty(2 * np.prod(shape), np.uint8)  # A stream that claims more is refused unread.
    is_rgb = header.PhotometricInterpretation == "RGB" and b"JFIF" not in stream[:64]
    options = {"colorspace": "RGB"} if is_rgb and decoder == "jpeg_decode" else {}
    values = getattr(imagecodecs, decoder)(stream, out=room.data, **options).reshape(shape)
    if not header.get("PixelRepresentation") or values.dtype.kind == "i":
        return values
    spare = 8 * values.itemsize - min(header.BitsStored, 8 * values.itemsize)
    return (values << spare).view(f"i{values.itemsize}") >> spare  # JPEG knows no sign.
