"""Converts FOR PROCESSING pixels, which record the detector's exposure (PS3.3 C.8.11.3.1.2)."""

import numpy as np
import pydicom
from pydicom import uid

from jcxr.io.dicom import luts
from jcxr.io.dicom.elements import numbers_of, text_of

_FOR_PROCESSING_CLASSES = (
    uid.DigitalXRayImageStorageForProcessing,
    uid.DigitalMammographyXRayImageStorageForProcessing,
    uid.DigitalIntraOralXRayImageStorageForProcessing,
)
_LUT_OUTPUTS = {"TO_LOG": "LOG", "TO_LINEAR": "LIN"}
_OUTLIER_FRACTION = 0.005  # Of the middle's pixels, at each end. They do not set its range.
_MARGIN = 0.5  # What is kept beyond each end of that range, as a fraction of it.


def is_raw(header: pydicom.Dataset) -> bool:
    """Tells whether a film is FOR PROCESSING, and states how its pixels relate to the exposure.

    Films FOR PRESENTATION state a relationship too, but have been made fit to look at.
    """
    intent = _code_string(header, "PresentationIntentType")
    if intent:
        is_for_processing = intent == "FOR PROCESSING"
    else:
        is_for_processing = header.get("SOPClassUID") in _FOR_PROCESSING_CLASSES
    if not is_for_processing:
        return False
    relationship = _code_string(header, "PixelIntensityRelationship")
    if relationship == "LOG" and _sign(header):
        return True
    return relationship == "LIN" or _relationship_lut(header) is not None


def attenuation(stored: np.ndarray, rescaled: np.ndarray, header: pydicom.Dataset) -> np.ndarray:
    """Converts a raw film's levels to minus the logarithm of the exposure, so that bone is high.

    Args:
        stored: (levels,), the stored values that the film spans.
        rescaled: (levels,), the same values after the Modality LUT.
        header: a dataset for which `is_raw` is true.
    """
    values = rescaled
    relationship = _code_string(header, "PixelIntensityRelationship")
    rising = _sign(header) >= 0  # Whether `values` rise with the exposure.
    if (item := _relationship_lut(header)) is not None:
        values = luts.look_up(stored, item, header)
        relationship = _LUT_OUTPUTS[_code_string(item, "LUTFunction")]
        table = luts.entries(item, header)
        if _sign(header) and table[0] > table[-1]:
            rising = not rising
    elif np.ptp(stored) and rescaled[stored.argmax()] < rescaled[stored.argmin()]:
        rising = not rising  # The sign is that of the stored values.
    if relationship == "LOG":
        return -values if rising else values
    exposure = values if rising else _full_scale(values) - values
    exposure = exposure - min(exposure.min(), 0)
    smallest_positive = exposure[exposure > 0].min(initial=exposure.max() or 1)
    return -np.log(np.maximum(exposure, smallest_positive))


def clip_to_middle(values: np.ndarray, middle_counts: np.ndarray) -> np.ndarray:
    """Clips attenuations to the range of the film's middle, with a margin.

    Direct exposure and the collimator's shadow would otherwise take up most of the greys.

    Args:
        values: (levels,), from `attenuation`.
        middle_counts: (levels,), how many pixels in the film's middle have each of them.
    """
    if middle_counts.sum() < 1 / _OUTLIER_FRACTION:
        return values
    quantiles = [_OUTLIER_FRACTION, 1 - _OUTLIER_FRACTION]
    low, high = np.quantile(values, quantiles, weights=middle_counts, method="inverted_cdf")
    margin = _MARGIN * (high - low)
    return np.clip(values, low - margin, high + margin) if margin else values


def _full_scale(values: np.ndarray) -> float:
    """Finds the value that means no exposure, where values fall as the exposure rises.

    No element states it. It is taken to be the top of the fewest bits that hold the values.
    """
    return 2.0 ** int(max(values.max(), 1)).bit_length() - 1


def _relationship_lut(header: pydicom.Dataset) -> pydicom.Dataset | None:
    """Finds the first table that maps stored values to the exposure or to its logarithm."""
    for item in header.get("PixelIntensityRelationshipLUTSequence") or ():
        if _code_string(item, "LUTFunction") in _LUT_OUTPUTS:
            return item
    return None


def _sign(header: pydicom.Dataset) -> float:
    """Returns 1 if stored values rise with the exposure, -1 if they fall, and 0 if unstated."""
    return sum(numbers_of(header, "PixelIntensityRelationshipSign"))


def _code_string(header: pydicom.Dataset, keyword: str) -> str:
    return text_of(header, keyword).strip().upper()
