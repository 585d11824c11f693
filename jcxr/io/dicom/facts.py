"""What a header says of a film. Only numbers and words from fixed lists leave this module."""

import re

import numpy as np
import pydicom

from jcxr.io.film import OTHER_MODALITIES


def numbers(header: pydicom.Dataset, key: str) -> list[float]:
    """An element's values, or none if it is missing, empty or not made of finite numbers."""
    try:
        values = np.ravel(np.asarray(header.get(key), float))
    except ValueError:
        return []
    return values.tolist() if np.isfinite(values).all() else []


def text_of(header: pydicom.Dataset, key: str) -> str:
    """Returns an element's value as text, which is empty if the element is missing or empty."""
    return str(header.get(key) or "")


def modality(header: pydicom.Dataset) -> str:
    code = str(header.get("Modality"))
    return code if code in ("CR", "DX", *OTHER_MODALITIES) else ""


def is_mirrored(header: pydicom.Dataset) -> bool:
    """Whether rows run towards the patient's right, where by convention they run to the left."""
    return orientation(header) == ["R", "F"]


def orientation(header: pydicom.Dataset) -> list[str]:
    """Returns the main direction of the rows, then of the columns."""
    return re.findall(r"\b([APRLHF])[APRLHF]{0,2}\b", text_of(header, "PatientOrientation"))
