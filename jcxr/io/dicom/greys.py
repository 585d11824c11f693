"""DICOM's grey-scale pipeline (PS3.3 C.11): Modality LUT, one VOI step, then one inversion."""

from collections.abc import Iterator

import numpy as np
import pydicom

from jcxr.imaging.borders import middle
from jcxr.imaging.contrast import stretch
from jcxr.io.dicom import exposure, luts
from jcxr.io.dicom.facts import numbers

_MOST_HIDDEN = 0.005  # The share of pixels that a window may clip.
_NEEDED = 0.4  # A film needs a window that keeps less than this share of its range.
_SAMPLES = 128  # Rows to judge a window by.


def brightness(stored: np.ndarray, header: pydicom.Dataset) -> np.ndarray:
    """Maps stored values to greys from 0 to 1, through a table with an entry for each level."""
    if stored.itemsize > 2:
        levels, index = np.unique(stored, return_inverse=True)
    else:
        stored = stored.astype(stored.dtype.newbyteorder("="), copy=False)
        index = stored.view(f"u{stored.itemsize}")
        levels = np.arange(256**stored.itemsize, dtype=index.dtype).view(stored.dtype)
    padding = _is_padding(levels, header)
    if padding.any():
        shown = (np.bincount(index.ravel(), minlength=len(levels)) > 0) & ~padding
    else:
        shown = (levels >= stored.min()) & (levels <= stored.max())
    table = np.zeros(len(levels), np.float32)
    if shown.any():
        rows = index[:: max(len(index) // _SAMPLES, 1)]
        counts = [
            np.bincount(x.ravel(), minlength=len(levels))[shown] for x in (rows, middle(rows))
        ]
        table[shown] = stretch(_greys(levels[shown].astype(float), counts[0], counts[1], header))
    return table[index]


def _greys(
    levels: np.ndarray, everywhere: np.ndarray, in_middle: np.ndarray, header: pydicom.Dataset
) -> np.ndarray:
    """Maps stored `levels` to greys on any scale, with bone high."""
    values = _modality(levels, header)
    if exposure.is_raw(header):
        return exposure.window(exposure.attenuation(levels, values, header), in_middle)
    return _presentation(_voi(values, everywhere, in_middle, header), header)


def _is_padding(levels: np.ndarray, header: pydicom.Dataset) -> np.ndarray:
    tags = [header.get("PixelPaddingValue"), header.get("PixelPaddingRangeLimit")]
    ends = np.array([end for end in tags if isinstance(end, int)]).astype(levels.dtype)
    return (
        (levels >= min(ends)) & (levels <= max(ends)) if len(ends) else np.zeros_like(levels, bool)
    )


def _modality(values: np.ndarray, header: pydicom.Dataset) -> np.ndarray:
    if header.get("ModalityLUTSequence"):
        return luts.look_up(values, header.ModalityLUTSequence[0], header)
    slope, intercept = (sum(numbers(header, key)) for key in ("RescaleSlope", "RescaleIntercept"))
    return values * (slope or 1) + intercept


def _voi(
    values: np.ndarray, everywhere: np.ndarray, in_middle: np.ndarray, header: pydicom.Dataset
) -> np.ndarray:
    """The first VOI LUT that shows anything, or else the first window that hides nothing.

    A window that the film needs may hide what lies outside its middle. `everywhere` and
    `in_middle` count the pixels that have each of `values`.
    """
    for item in header.get("VOILUTSequence") or ():
        if np.ptp(shown := luts.look_up(values, item, header)):
            return shown
    for shown in _windows(values, header):
        low, high = shown < -0.498, shown > 0.498
        if not np.ptp(shown) or (low | high).all():
            continue
        needed = np.ptp(values[~(low | high)]) < _NEEDED * np.ptp(values)
        counts = in_middle if needed else everywhere
        # Of the values that run together at an end, the commonest may be a plain background.
        hidden = sum(counts[end].sum() - counts[end].max(initial=0) for end in (low, high))
        if hidden <= _MOST_HIDDEN * counts.sum():
            return shown
    return values


def _windows(values: np.ndarray, header: pydicom.Dataset) -> Iterator[np.ndarray]:
    """`values` from -0.5 to 0.5, under each window in turn."""
    function = header.get("VOILUTFunction")
    centres, widths = numbers(header, "WindowCenter"), numbers(header, "WindowWidth")
    for centre, width in zip(centres, widths, strict=False):
        if function == "SIGMOID" and width > 0:
            yield np.tanh(2 * (values - centre) / width) / 2
        elif function == "LINEAR_EXACT" and width > 0:
            yield np.clip((values - centre) / width, -0.5, 0.5)
        elif width > 1:
            yield np.clip((values - centre + 0.5) / (width - 1), -0.5, 0.5)


def _presentation(values: np.ndarray, header: pydicom.Dataset) -> np.ndarray:
    """MONOCHROME1, INVERSE and a falling Presentation LUT all describe the same one inversion."""
    inverted = header.PhotometricInterpretation == "MONOCHROME1"
    inverted |= header.get("PresentationLUTShape") == "INVERSE"
    if header.get("PresentationLUTSequence"):
        entries = luts.entries(header.PresentationLUTSequence[0], header)
        values = np.interp(stretch(values), np.linspace(0, 1, len(entries)), entries)
        inverted &= entries[0] <= entries[-1]
    return -values if inverted else values
