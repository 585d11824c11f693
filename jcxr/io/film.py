"""The one form that every file format is read into."""

import dataclasses
import re
import unicodedata

import numpy as np

from jcxr.errors import InputError

MAX_PIXELS = 64_000_000

FRONTAL_VIEWS = ("PA", "AP")
# Lateral, decubitus and oblique.
OTHER_VIEWS = ("LATERAL", "LL", "RL", "LLD", "RLD", "LLO", "RLO", "LAO", "RAO", "LPO", "RPO")
OTHER_MODALITIES = ("CT", "MR", "US", "MG", "NM", "PT", "ES", "XC", "SM", "OP", "IO", "PX")


@dataclasses.dataclass(frozen=True, eq=False)
class Film:
    """A chest radiograph.

    Attributes:
        pixels: float32 (H, W) from 0 to 1, upright, with bone bright.
        spacing_mm: between rows, then between columns; None if the file gives none.
        view: such as "PA" or "AP"; empty if unknown.
        source: the file that it came from.
        spacing_source: what in the file gave the spacing, such as "ImagerPixelSpacing".
        modality: DICOM's code, such as "DX" or "CT"; empty if unknown.
        mirrored: whether the file says that the patient's left is on the picture's left.
    """

    pixels: np.ndarray
    spacing_mm: tuple[float, float] | None = None
    view: str = ""
    source: str = ""
    spacing_source: str = ""
    modality: str = ""
    mirrored: bool = False


def named_view(text: str) -> str:
    """The one view that `text` names, as "Chest AP supine" does; empty if none or several."""
    text = unicodedata.normalize("NFKC", text).upper()
    text = re.sub(r"\b([AP])(?:[./-]|[A-Z]+ERO[ -]?)([AP])(?:[A-Z]+ERIOR)?\b", r"\1\2", text)
    words = {"LATERAL" if word == "LAT" else word for word in re.findall("[A-Z]+", text)}
    views = words & {*FRONTAL_VIEWS, *OTHER_VIEWS}
    return views.pop() if len(views) == 1 else ""


def check_extent(path: str, *, height: int, width: int, frames: int) -> None:
    """Refuses, from a file's header, what is not worth decoding."""
    if frames > 1:
        raise InputError(f"{path} holds {frames} frames. Save each picture as a file of its own.")
    if height * width > MAX_PIXELS:
        raise InputError(
            f"{path} has {width}x{height} pixels, past the limit of {MAX_PIXELS:,}. Scale it down."
        )
