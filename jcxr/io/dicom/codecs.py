"""Decodes a DICOM film's stored pixel values, whatever their compression.

It uses imagecodecs, which decodes every kind that films come in, is not under the GPL, raises on a
damaged stream and lets other threads run meanwhile.
"""

import functools
import struct

import imagecodecs
import numpy as np
import pydicom
from pydicom import uid
from pydicom.encaps import generate_frames

from jcxr.errors import InputError
from jcxr.io.film import check_extent

_END_OF_IMAGE = b"\xff\xd9"
_J2K_SIZE = b"\xff\x4f\xff\x51"  # The markers that start a code stream and give its size.
# Lossless, recompressed from JPEG, and lossy. pydicom 3.0 has no names for them.
_JPEG_XL = ("1.2.840.10008.1.2.4.110", "1.2.840.10008.1.2.4.111", "1.2.840.10008.1.2.4.112")
_DECODERS: dict[str, str] = {
    **dict.fromkeys(uid.JPEGTransferSyntaxes, "jpeg_decode"),
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, "jpegls_decode"),
    **dict.fromkeys(uid.JPEG2000TransferSyntaxes, "jpeg2k_decode"),
    **dict.fromkeys(_JPEG_XL, "jpegxl_decode"),
}


def stored_values(path: str, header: pydicom.Dataset) -> np.ndarray:
    """Decodes a film's one frame, and drops any bits outside BitsStored.

    Args:
        path: what messages call the film.
        header: its dataset, with pixel data and a transfer syntax.

    Returns:
        Integers (H, W), or RGB (H, W, 3).

    Raises:
        InputError: if the pixels are damaged, of several frames or in an unknown transfer syntax.
    """
    syntax = header.file_meta.TransferSyntaxUID
    if syntax not in (*_DECODERS, *uid.UncompressedTransferSyntaxes, uid.RLELossless):
        name = syntax.name if syntax.keyword else "a private transfer syntax"
        raise InputError(f"{path} is in {name}, which jcxr cannot decode. Export it uncompressed.")
    shape: tuple[int, ...] = (header.Rows, header.Columns)
    if header.get("SamplesPerPixel") == 3:
        shape = (*shape, 3)
    bits = header.get("BitsStored") or header.BitsAllocated
    stated_end = (header.get("HighBit") or 0) + 1
    end_bit = min(max(stated_end, bits), header.BitsAllocated)  # One past the highest stored bit.
    try:
        if syntax in _DECODERS:
            values = _decompress(header, _DECODERS[syntax], shape)
            signed = bool(header.get("PixelRepresentation"))
            values = _drop_unused_bits(values, bits=bits, end_bit=end_bit, signed=signed)
        else:
            decode = functools.partial(pydicom.pixels.pixel_array, header, bits_stored=end_bit)
            values = decode(view_only=True, correct_unused_bits=False)
            if not _fits(values, end_bit):
                values = decode()
            if end_bit > bits:
                values = values >> (end_bit - bits)
    except Exception:  # Each decoder has kinds of its own.
        name = "JPEG XL" if syntax in _JPEG_XL else syntax.name
        raise InputError(
            f"{path} has pixels that are cut short or damaged ({name}). Export it again."
        ) from None
    if values.shape != shape:  # It has more frames than its header admits.
        check_extent(path, height=1, width=1, frames=len(values))
    return values


def _decompress(header: pydicom.Dataset, decoder: str, shape: tuple[int, ...]) -> np.ndarray:
    """Decodes the first frame, and raises unless it is whole and has `shape`."""
    stream = next(generate_frames(header.PixelData, number_of_frames=1))
    # JPEG's decoder would fill the rest with grey. JPEG XL has no such marker, and needs none.
    if decoder != "jpegxl_decode" and _END_OF_IMAGE not in stream[-1024:]:
        raise EOFError
    if decoder == "jpeg2k_decode":  # It alone decodes before it checks the size of `out`.
        right, bottom, left, top = struct.unpack_from(">4I", stream, stream.index(_J2K_SIZE) + 8)
        if (bottom - top, right - left) != shape[:2]:
            raise ValueError
    buffer = np.empty(2 * np.prod(shape), np.uint8)  # A stream that claims more is refused unread.
    is_rgb = header.PhotometricInterpretation == "RGB" and b"JFIF" not in stream[:64]
    options = {"colorspace": "RGB"} if is_rgb and decoder == "jpeg_decode" else {}
    values = getattr(imagecodecs, decoder)(stream, out=buffer.data, **options)
    if decoder == "jpegxl_decode" and (values.shape != shape or values.dtype.kind != "u"):
        raise ValueError
    return values.reshape(shape)


def _drop_unused_bits(values: np.ndarray, *, bits: int, end_bit: int, signed: bool) -> np.ndarray:
    """Keeps the `bits` bits below `end_bit` of decompressed values.

    A stream may be deeper than BitsStored. Its further bits may hold an overlay or rubbish, but
    they may also belong to the picture: lossy coding overshoots, and some headers understate the
    depth. Dropping those would wrap white round to black, which makes the picture rougher.
    """
    has_sign = values.dtype.kind == "i"
    fits = _fits(values, bits)
    if signed and not has_sign:  # Only JPEG 2000 knows a sign.
        return _bit_field(values, bits=bits, end_bit=bits if fits else end_bit, signed=True)
    if fits:
        return values
    masked = _bit_field(values, bits=bits, end_bit=end_bit, signed=signed)
    return masked if _total_variation(masked) <= _total_variation(values) else values


def _fits(values: np.ndarray, bits: int) -> bool:
    """Says whether every value lies within the range of `bits` bits, with its dtype's sign."""
    if bits >= 8 * values.itemsize:
        return True
    if values.dtype.kind != "i":
        return values.max() < 2**bits
    return -(2 ** (bits - 1)) <= values.min() and values.max() < 2 ** (bits - 1)


def _bit_field(values: np.ndarray, *, bits: int, end_bit: int, signed: bool) -> np.ndarray:
    """Reads the `bits` bits below `end_bit` of each value as a number."""
    width = 8 * values.itemsize
    left_aligned = values << max(width - end_bit, 0)
    kind = "i" if signed else "u"
    return left_aligned.view(f"{kind}{values.itemsize}") >> max(width - bits, 0)


def _total_variation(values: np.ndarray) -> int:
    """Sums the absolute differences between neighbouring pixels, down and across."""
    wide = values.astype(np.int32)
    return sum(int(np.abs(np.diff(wide, axis=axis)).sum(dtype=np.int64)) for axis in (0, 1))
