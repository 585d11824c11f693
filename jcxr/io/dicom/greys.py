"""Applies DICOM's grey-scale pipeline (PS3.3 C.11): Modality LUT, one VOI step, one inversion.

The pipeline runs once for each stored level, and not for each pixel. So `values` here are 1-D, with
an entry for each level, and histograms say how many pixels have each.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pydicom

from jcxr.imaging.borders import central_region
from jcxr.imaging.contrast import stretch
from jcxr.io.dicom import exposure, luts
from jcxr.io.dicom.elements import numbers_of

_MAX_CLIPPED_FRACTION = 0.005  # Of the pixels, by a window that is used.
_NARROW_WINDOW = 0.4  # A film needs a window that keeps less than this fraction of its range.
_SATURATED = 0.498  # Beyond this, a windowed value from -0.5 to 0.5 counts as clipped.
_STRIP_PIXELS = 2**15  # NumPy widens indices to 64 bits, and this many stay in the cache.
_SAMPLE_ROWS = 128  # About this many rows are enough to judge a window by.


class _LevelCounts(NamedTuple):
    """Holds the number of sampled pixels at each level, in the whole film and in its middle."""

    whole: np.ndarray
    middle: np.ndarray


def display_greys(stored: np.ndarray, header: pydicom.Dataset) -> np.ndarray:
    """Maps a film's stored integers (H, W) to float32 greys from 0 to 1, with bone bright.

    Padding pixels become 0, and do not count towards the range.
    """
    levels, indices = _levels_and_indices(stored)
    is_padding = _is_padding(levels, header)
    if is_padding.any():
        is_present = np.bincount(indices.ravel(), minlength=len(levels)) > 0
        is_used = is_present & ~is_padding
    else:
        is_used = (levels >= stored.min()) & (levels <= stored.max())

    table = np.zeros(len(levels), np.float32)
    if is_used.any():
        row_step = max(len(indices) // _SAMPLE_ROWS, 1)
        sample = indices[::row_step]
        counts = _LevelCounts(
            whole=np.bincount(sample.ravel(), minlength=len(levels))[is_used],
            middle=np.bincount(central_region(sample).ravel(), minlength=len(levels))[is_used],
        )
        table[is_used] = stretch(_apply_pipeline(levels[is_used].astype(float), counts, header))
    greys = np.empty(indices.shape, np.float32)
    strip_rows = max(_STRIP_PIXELS // indices.shape[1], 1)
    for top in range(0, len(indices), strip_rows):
        strip = slice(top, top + strip_rows)
        table.take(indices[strip], out=greys[strip], mode="clip")
    return greys


def _levels_and_indices(stored: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns `levels` and `indices` such that `levels[indices]` equals `stored`.

    Up to 16 bits, the levels are all that the dtype can hold, which saves sorting the pixels.
    """
    if stored.itemsize > 2:
        return np.unique(stored, return_inverse=True)
    native = stored.astype(stored.dtype.newbyteorder("="), copy=False)
    indices = native.view(f"u{native.itemsize}")
    levels = np.arange(256**native.itemsize, dtype=indices.dtype).view(native.dtype)
    return levels, indices


def _is_padding(levels: np.ndarray, header: pydicom.Dataset) -> np.ndarray:
    """Tells for each of `levels` whether the header declares it to be padding."""
    stated = [header.get("PixelPaddingValue"), header.get("PixelPaddingRangeLimit")]
    limits = np.array([limit for limit in stated if isinstance(limit, int)]).astype(levels.dtype)
    if not len(limits):
        return np.zeros_like(levels, bool)
    return (levels >= min(limits)) & (levels <= max(limits))


def _apply_pipeline(
    levels: np.ndarray, counts: _LevelCounts, header: pydicom.Dataset
) -> np.ndarray:
    """Maps stored `levels` to greys on any scale, with bone high."""
    rescaled = _apply_modality_lut(levels, header)
    if exposure.is_raw(header):
        attenuation = exposure.attenuation(levels, rescaled, header)
        return exposure.clip_to_middle(attenuation, counts.middle)
    windowed = _apply_voi(rescaled, counts, header)
    return _apply_presentation(windowed, header)


def _apply_modality_lut(values: np.ndarray, header: pydicom.Dataset) -> np.ndarray:
    """Applies the Modality LUT, or else the rescale. A slope that is missing or 0 counts as 1."""
    if header.get("ModalityLUTSequence"):
        return luts.look_up(values, header.ModalityLUTSequence[0], header)
    slope = sum(numbers_of(header, "RescaleSlope")) or 1
    intercept = sum(numbers_of(header, "RescaleIntercept"))
    return values * slope + intercept


def _apply_voi(values: np.ndarray, counts: _LevelCounts, header: pydicom.Dataset) -> np.ndarray:
    """Applies the first VOI LUT that shows anything, or else the first window that hides nothing.

    A narrow window, which the film needs, may hide what lies outside the film's middle. If nothing
    fits, `values` are returned as they are.
    """
    for item in header.get("VOILUTSequence") or ():
        mapped = luts.look_up(values, item, header)
        if np.ptp(mapped):
            return mapped
    for windowed in _windows(values, header):
        is_black = windowed < -_SATURATED
        is_white = windowed > _SATURATED
        is_visible = ~(is_black | is_white)
        if not np.ptp(windowed) or not is_visible.any():
            continue
        is_narrow = np.ptp(values[is_visible]) < _NARROW_WINDOW * np.ptp(values)
        histogram = counts.middle if is_narrow else counts.whole
        clipped = _count_clipped(histogram[is_black]) + _count_clipped(histogram[is_white])
        if clipped <= _MAX_CLIPPED_FRACTION * histogram.sum():
            return windowed
    return values


def _count_clipped(histogram: np.ndarray) -> int:
    """Counts the pixels at one end of a window, less the commonest level: it may be background."""
    return histogram.sum() - histogram.max(initial=0)


def _windows(values: np.ndarray, header: pydicom.Dataset) -> Iterator[np.ndarray]:
    """Yields `values` under each of the header's usable windows in turn, from -0.5 to 0.5."""
    function = header.get("VOILUTFunction")
    centres = numbers_of(header, "WindowCenter")
    widths = numbers_of(header, "WindowWidth")
    for centre, width in zip(centres, widths, strict=False):
        if function == "SIGMOID" and width > 0:
            yield np.tanh(2 * (values - centre) / width) / 2
        elif function == "LINEAR_EXACT" and width > 0:
            yield np.clip((values - centre) / width, -0.5, 0.5)
        elif width > 1:
            yield np.clip((values - centre + 0.5) / (width - 1), -0.5, 0.5)


def _apply_presentation(values: np.ndarray, header: pydicom.Dataset) -> np.ndarray:
    """Applies any Presentation LUT, and inverts at most once.

    MONOCHROME1, INVERSE and a falling Presentation LUT all describe the same one inversion.
    """
    inverted = header.PhotometricInterpretation == "MONOCHROME1"
    inverted |= header.get("PresentationLUTShape") == "INVERSE"
    if header.get("PresentationLUTSequence"):
        entries = luts.entries(header.PresentationLUTSequence[0], header)
        values = np.interp(stretch(values), np.linspace(0, 1, len(entries)), entries)
        inverted &= entries[0] <= entries[-1]
    return -values if inverted else values
