"""Applies DICOM's look-up tables. pydicom fails on 8-bit entries and on some negative starts."""

import numpy as np
import pydicom


def look_up(values: np.ndarray, item: pydicom.Dataset, header: pydicom.Dataset) -> np.ndarray:
    """Maps `values` through the table in `item`. Those beyond an end take that end's entry."""
    table = entries(item, header)
    first = item.LUTDescriptor[1]  # The value that maps to the first entry.
    if first >= 2**15 and (header.get("PixelRepresentation") or values.min() < 0):
        first -= 2**16  # An implicit VR does not say that it is signed.
    indices = np.clip(np.rint(values) - first, 0, len(table) - 1).astype(int)
    return table[indices]


def entries(item: pydicom.Dataset, header: pydicom.Dataset) -> np.ndarray:
    """Reads the entries of the table in `item`, as floats."""
    count = item.LUTDescriptor[0] % 2**16 or 2**16  # It is unsigned, and 0 means 65,536.
    data = item.LUTData
    if isinstance(data, bytes):
        is_big_endian = header.file_meta.TransferSyntaxUID == pydicom.uid.ExplicitVRBigEndian
        word = ">u2" if is_big_endian else "<u2"
        data = np.frombuffer(data, word if len(data) >= 2 * count else "u1")
    return np.ravel(np.asarray(data, float))[:count]
