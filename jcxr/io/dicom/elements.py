"""Reads single elements of a header, and tolerates ones that are missing or malformed.

Apart from `text_of`, the functions return only numbers and words from fixed lists, so what they
return cannot name a patient.
"""

import re

import numpy as np
import pydicom

from jcxr.io.film import OTHER_MODALITIES


def numbers_of(header: pydicom.Dataset, key: str) -> list[float]:
    """Returns an element's values, or an empty list unless they are all finite numbers."""
    try:
        values = np.ravel(np.asarray(header.get(key), float))
    except ValueError:
        return []
    return values.tolist() if np.isfinite(values).all() else []


def text_of(header: pydicom.Dataset, key: str) -> str:
    """Returns an element's value as text, which is empty if the element is missing or empty."""
    return str(header.get(key) or "")


def modality(header: pydicom.Dataset) -> str:
    """Returns the Modality code, or an empty string if it is not one that jcxr knows."""
    code = str(header.get("Modality"))
    return code if code in ("CR", "DX", *OTHER_MODALITIES) else ""


def is_mirrored(header: pydicom.Dataset) -> bool:
    """Tells whether rows run towards the patient's right. By convention they run to the left."""
    return orientation(header) == ["R", "F"]


def orientation(header: pydicom.Dataset) -> list[str]:
    """Returns PatientOrientation's main letter for the rows, then for the columns."""
    return re.findall(r"\b([APRLHF])[APRLHF]{0,2}\b", text_of(header, "PatientOrientation"))
