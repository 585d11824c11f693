"""DICOM's grey-scale pipeline (PS3.3 C.11): Modality LUT, one VOI step, then one inversion."""

import numpy as np
import pydicom
from pydicom import pixels as dicom_pixels

from jcxr.errors import InputError
from jcxr.imaging.contrast import stretch
from jcxr.io.film import Film, check_extent


def read(path: str) -> Film:
    try:
        return _read(path)
    except InputError:
        raise
    except Exception as error:  # pydicom and its decoders raise many kinds on a damaged file.
        cause = " ".join(str(error).split())[:200]
        raise InputError(f"{path} cannot be read as DICOM ({cause}). Export it again.") from None


def _read(path: str) -> Film:
    header = pydicom.dcmread(path, defer_size="1 MB", force=True)
    if "PixelData" not in header:
        raise InputError(f"{path} is DICOM with no pixels, or is cut short. Export the film again.")
    frames = int(header.get("NumberOfFrames") or 1)
    check_extent(path, height=header.Rows, width=header.Columns, frames=frames)
    if "TransferSyntaxUID" not in header.file_meta:
        header.file_meta.TransferSyntaxUID = pydicom.uid.ImplicitVRLittleEndian
    stored = header.pixel_array
    if header.PhotometricInterpretation == "PALETTE COLOR":
        stored = dicom_pixels.apply_color_lut(stored, header)
    pixels = stretch(stored[..., :3].mean(-1)) if stored.ndim == 3 else _present(stored, header)
    view = str(header.get("ViewPosition") or "").strip().upper()
    return Film(pixels, _spacing(header), view, path)


def _present(stored: np.ndarray, header: pydicom.Dataset) -> np.ndarray:
    """Brightness from 0 to 1. It is worked out once for each stored value, then looked up."""
    if stored.itemsize > 2:
        levels, index = np.unique(stored, return_inverse=True)
    else:
        index = stored.view(f"u{stored.itemsize}")
        levels = np.arange(256**stored.itemsize, dtype=index.dtype).view(stored.dtype)
    shown = np.zeros(len(levels), bool)
    shown[index] = True
    shown &= ~_is_padding(levels, header)
    table = np.zeros(len(levels), np.float32)
    if shown.any():
        values = _voi(dicom_pixels.apply_modality_lut(levels[shown], header), header)
        inverted = header.PhotometricInterpretation == "MONOCHROME1"
        inverted |= header.get("PresentationLUTShape") == "INVERSE"
        table[shown] = stretch(-values if inverted else values)
    return table[index]


def _is_padding(levels: np.ndarray, header: pydicom.Dataset) -> np.ndarray:
    tags = [header.get("PixelPaddingValue"), header.get("PixelPaddingRangeLimit")]
    ends = np.array([end for end in tags if isinstance(end, int)]).astype(levels.dtype)
    return (
        (levels >= min(ends)) & (levels <= max(ends)) if len(ends) else np.zeros_like(levels, bool)
    )


def _voi(values: np.ndarray, header: pydicom.Dataset) -> np.ndarray:
    """The first VOI LUT, or else the first window. One that shows nothing is ignored."""
    values = values.astype(float)
    centre, width = (_first(header.get(key)) for key in ("WindowCenter", "WindowWidth"))
    if header.get("VOILUTSequence"):
        shown = dicom_pixels.apply_voi(np.rint(values).astype(np.int64), header).astype(float)
    elif centre is None or width is None or width <= 1:
        return values
    elif header.get("VOILUTFunction") == "SIGMOID":
        shown = np.tanh(2 * (values - centre) / width)
    elif header.get("VOILUTFunction") == "LINEAR_EXACT":
        shown = np.clip((values - centre) / width, -0.5, 0.5)
    else:
        shown = np.clip((values - centre + 0.5) / (width - 1), -0.5, 0.5)
    return shown if np.ptp(shown) else values


def _first(value: object) -> float | None:
    return None if value is None or value == "" else float(np.ravel(np.asarray(value))[0])


def _spacing(header: pydicom.Dataset) -> tuple[float, float] | None:
    for key in ("PixelSpacing", "ImagerPixelSpacing"):
        spacing = np.ravel(np.asarray(header.get(key) or [], float))
        if len(spacing) == 2 and (spacing > 0).all():
            return float(spacing[0]), float(spacing[1])
    return None
