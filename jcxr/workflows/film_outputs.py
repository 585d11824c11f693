"""All that `predict` writes of one film."""

import contextlib
from pathlib import Path
from typing import Any

from jcxr.evaluation.ctr import ENLARGED
from jcxr.imaging.structures import Structures
from jcxr.inference.segmenter import Prediction
from jcxr.io.film import Film
from jcxr.io.masks import write_mask

COLUMNS = (
    *("id", "status", "ctr", "message", "heart_width_px", "chest_width_px", "view", "file"),
    *("enlarged", "quality", "heart_width_mm", "chest_width_mm", "spacing_source"),
)


def describe(film: Film, prediction: Prediction) -> dict[str, Any]:
    """Its cells of `results.csv`."""
    row: dict[str, Any] = {
        "status": "flagged" if prediction.flags else "ok",
        "message": " ".join(prediction.flags + prediction.notes),
        "view": film.view,
        "quality": round(prediction.quality, 4),
    }
    if not (measured := prediction.measurement):
        return row
    enlarged = "yes" if measured.ctr > ENLARGED else "no"
    row["ctr"] = round(measured.ctr, 4)
    row["enlarged"] = "not comparable" if film.view == "AP" else enlarged
    for name, span in (("heart", measured.heart), ("chest", measured.chest)):
        row[f"{name}_width_px"] = span.width
        if film.spacing_mm:
            row[f"{name}_width_mm"] = round(span.width * film.spacing_mm[1], 1)
            row["spacing_source"] = film.spacing_source
    return row


def write_masks(out: Path, name: str, prediction: Prediction) -> list[str]:
    """Returns the files' paths below `out`, as `write_dicom` does."""
    files = {f"masks/{structure}/{name}.png": mask for structure, mask in prediction.masks.items()}
    for file, mask in files.items():
        write_mask(out / file, mask)
    return list(files)


def write_dicom(out: Path, name: str, film: Film, prediction: Prediction) -> list[str]:
    from jcxr.io.dicom import derived, seg, sr  # highdicom takes half a second to import.

    source, (seg_file, sr_file) = derived.source_of(film.source), _dicom_files(name)
    names = Structures.of(prediction.masks).names
    seg.write_seg(out / seg_file, source, {k: prediction.masks[k] for k in names})
    if not (measured := prediction.measurement):
        return [seg_file]
    scale = [f"Millimetres are from {film.spacing_source}."] if film.spacing_mm else []
    sr.write_sr(
        out / sr_file,
        source,
        ctr=round(measured.ctr, 4),
        heart=measured.heart,
        chest=measured.chest,
        column_mm=film.spacing_mm[1] if film.spacing_mm else None,
        comments=[*prediction.notes, *scale, "jcxr is research software, not a medical device."],
    )
    return [seg_file, sr_file]


def remove(out: Path, name: str) -> None:
    """Or a film that fails now would keep what an earlier call wrote."""
    masks = [folder / f"{name}.png" for folder in out.glob("masks/*/")]
    for path in (*masks, *(out / file for file in _dicom_files(name))):
        with contextlib.suppress(OSError):
            path.unlink()


def _dicom_files(name: str) -> tuple[str, str]:
    return f"dicom/seg/{name}.dcm", f"dicom/sr/{name}.dcm"
