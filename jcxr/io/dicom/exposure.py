"""FOR PROCESSING pixels, which record the exposure of the detector (PS3.3 C.8.11.3.1.2)."""

import numpy as np
import pydicom
from pydicom import uid

from jcxr.io.dicom import luts
from jcxr.io.dicom.facts import numbers, text_of

_CLASSES = (
    uid.DigitalXRayImageStorageForProcessing,
    uid.DigitalMammographyXRayImageStorageForProcessing,
    uid.DigitalIntraOralXRayImageStorageForProcessing,
)
_LUT_OUTPUTS = {"TO_LOG": "LOG", "TO_LINEAR": "LIN"}
_OUTLIERS = 0.005  # The share of the middle's pixels, at each end, that do not set its range.
_MARGIN = 0.5  # What is kept beyond each end of that range, as a share of it.


def is_raw(header: pydicom.Dataset) -> bool:
    """Says whether a film is FOR PROCESSING, and states how its pixels relate to the exposure.

    Films FOR PRESENTATION state a relationship too, but have been made fit to look at.
    """
    intent = _word(header, "PresentationIntentType")
    if intent != "FOR PROCESSING" and (intent or header.get("SOPClassUID") not in _CLASSES):
        return False
    relationship = _word(header, "PixelIntensityRelationship")
    if relationship == "LOG" and _sign(header):
        return True
    return relationship == "LIN" or _relationship_lut(header) is not None


def attenuation(stored: np.ndarray, rescaled: np.ndarray, header: pydicom.Dataset) -> np.ndarray:
    """Converts a raw film's levels to minus the logarithm of the exposure, so that bone is high.

    Args:
        stored: the levels that the film spans.
        rescaled: the same levels after the Modality LUT.
        header: one of which `is_raw` holds.
    """
    values, relationship = rescaled, _word(header, "PixelIntensityRelationship")
    rising = _sign(header) >= 0  # Whether `values` rise with the exposure.
    if (item := _relationship_lut(header)) is not None:
        values = luts.look_up(stored, item, header)
        relationship = _LUT_OUTPUTS[_word(item, "LUTFunction")]
        table = luts.entries(item, header)
        if _sign(header) and table[0] > table[-1]:
            rising = not rising
    elif np.ptp(stored) and rescaled[stored.argmax()] < rescaled[stored.argmin()]:
        rising = not rising  # The sign is that of the stored values.
    if relationship == "LOG":
        return -values if rising else values
    exposure = values if rising else _full_scale(values) - values
    exposure = exposure - min(exposure.min(), 0)
    least = exposure[exposure > 0].min(initial=exposure.max() or 1)
    return -np.log(np.maximum(exposure, least))


def window(values: np.ndarray, in_middle: np.ndarray) -> np.ndarray:
    """Clips attenuations to the range of the film's middle, with a margin.

    Direct exposure and the collimator's shadow would take up most of the greys. `in_middle` counts
    the pixels there that have each of `values`.
    """
    if in_middle.sum() < 1 / _OUTLIERS:
        return values
    shares = [_OUTLIERS, 1 - _OUTLIERS]
    low, high = np.quantile(values, shares, weights=in_middle, method="inverted_cdf")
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
        if _word(item, "LUTFunction") in _LUT_OUTPUTS:
            return item
    return None


def _sign(header: pydicom.Dataset) -> float:
    """Gives 1 if stored values rise with the exposure, -1 if they fall, and 0 if it is not said."""
    return sum(numbers(header, "PixelIntensityRelationshipSign"))


def _word(header: pydicom.Dataset, key: str) -> str:
    return text_of(header, key).strip().upper()
