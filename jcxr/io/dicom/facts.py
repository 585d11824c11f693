"""What a header says of a film. Only numbers and words from fixed lists leave this module."""

import re

import numpy as np
import pydicom

from jcxr.io.film import OTHER_MODALITIES, named_view

# SNOMED CT's codes, and the SNOMED RT codes that they replaced (PS3.16, CID 4010).
_VIEW_CODES = {
    **dict.fromkeys(("272479007", "R-10214"), "PA"),
    **dict.fromkeys(("399348003", "R-10206"), "AP"),
    **dict.fromkeys(("399067008", "R-102CD"), "LATERAL"),
    **dict.fromkeys(("399173006", "R-10236"), "LL"),
    **dict.fromkeys(("399198007", "R-10232"), "RL"),
}


def numbers(header: pydicom.Dataset, key: str) -> list[float]:
    """An element's values, or none if it is missing, empty or not made of finite numbers."""
    try:
        values = np.ravel(np.asarray(header.get(key), float))
    except ValueError:
        return []
    return values.tolist() if np.isfinite(values).all() else []


def spacing(header: pydicom.Dataset) -> tuple[tuple[float, float] | None, str]:
    """Millimetres between rows and between columns, and the element that gives them."""
    for key in ("PixelSpacing", "ImagerPixelSpacing", "NominalScannedPixelSpacing"):
        match numbers(header, key):
            case [row, column] if row > 0 and column > 0:
                return (row, column), key
    return None, ""


def view(header: pydicom.Dataset) -> str:
    """ViewPosition is often empty. A coded view, or a description that names one, then serves."""
    codes = [
        _VIEW_CODES.get(item.get("CodeValue")) for item in header.get("ViewCodeSequence") or ()
    ]
    texts = [header.get("ViewPosition"), *codes, header.get("SeriesDescription")]
    named = next(filter(None, (named_view(str(text or "")) for text in texts)), "")
    return named or ("LATERAL" if _orientation(header)[:1] in (["A"], ["P"]) else "")


def modality(header: pydicom.Dataset) -> str:
    code = str(header.get("Modality"))
    return code if code in ("CR", "DX", *OTHER_MODALITIES) else ""


def is_mirrored(header: pydicom.Dataset) -> bool:
    """Whether rows run towards the patient's right, where by convention they run to the left."""
    return _orientation(header) == ["R", "F"]


def _orientation(header: pydicom.Dataset) -> list[str]:
    """The main direction of the rows, then of the columns."""
    return re.findall(r"\b([APRLHF])[APRLHF]{0,2}\b", str(header.get("PatientOrientation") or ""))
