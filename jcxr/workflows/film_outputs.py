"""All that `predict` writes of one film."""

import base64
import contextlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jcxr.evaluation.ctr import ENLARGED
from jcxr.evaluation.zones import ZONES
from jcxr.imaging.structures import Structures, is_lesion
from jcxr.inference.prediction import Lesions, Prediction
from jcxr.io.files import replacing
from jcxr.io.film import Film
from jcxr.io.masks import write_greys, write_mask
from jcxr.reporting.sheets import contact_sheet

COLUMNS = (
    *("id", "status", "ctr", "message", "heart_width_px", "chest_width_px", "view", "file"),
    *("enlarged", "quality", "heart_width_mm", "chest_width_mm", "spacing_source"),
)


def columns(structures: Sequence[str]) -> list[str]:
    facts = ("found", "score", *ZONES)
    return [*COLUMNS, *(f"{n}_{fact}" for n in structures if is_lesion(n) for fact in facts)]


def describe(film: Film, prediction: Prediction) -> dict[str, Any]:
    """Its cells of `results.csv`."""
    row: dict[str, Any] = {
        "status": "flagged" if prediction.flags else "ok",
        "message": " ".join(prediction.flags + prediction.notes),
        "view": film.view,
    }
    if prediction.masks:
        row["quality"] = round(prediction.quality, 4)
    for name, lesions in _known(prediction).items():
        row[f"{name}_found"] = "yes" if prediction.masks[name].any() else "no"
        figures = {"score": lesions.score, **lesions.shares}
        row |= {f"{name}_{key}": round(value, 6) for key, value in figures.items()}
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


def _known(prediction: Prediction) -> dict[str, Lesions]:
    """A flagged film may show a lesion, but is never said to be free of one."""
    return {k: v for k, v in prediction.lesions.items() if k not in prediction.unknown}


def write_pictures(out: Path, name: str, prediction: Prediction) -> list[str]:
    """Returns the files' paths below `out`, as `write_dicom` does."""
    files = []
    for structure, mask in prediction.masks.items():
        if structure not in prediction.unknown:
            files.append(f"masks/{structure}/{name}.png")
            write_mask(out / files[-1], mask)
    for structure, lesions in _known(prediction).items():
        files.append(f"heat/{structure}/{name}.png")
        write_greys(out / files[-1], lesions.heat)
    if prediction.suppressed is not None:
        files.append(f"suppressed/{name}.png")
        write_greys(out / files[-1], prediction.suppressed, np.uint16)
    return files


def write_stages(out: Path, name: str, pictures: Mapping[str, np.ndarray]) -> list[str]:
    write_greys(out / (file := f"stages/{name}.png"), contact_sheet(pictures))
    return [file]


def write_overlay(out: Path, name: str, uri: str) -> list[str]:
    with replacing(out / (file := f"overlays/{name}.jpg")) as temporary:
        temporary.write_bytes(base64.b64decode(uri.partition(",")[2]))
    return [file]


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
    folders = [*out.glob("masks/*/"), *out.glob("heat/*/"), out / "suppressed", out / "stages"]
    for path in (
        *(folder / f"{name}.png" for folder in folders),
        *(out / file for file in (*_dicom_files(name), f"overlays/{name}.jpg")),
    ):
        with contextlib.suppress(OSError):
            path.unlink()


def _dicom_files(name: str) -> tuple[str, str]:
    return f"dicom/seg/{name}.dcm", f"dicom/sr/{name}.dcm"
