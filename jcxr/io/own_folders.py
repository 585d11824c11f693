"""Recognises the folders that jcxr's commands write, so that none is read as films."""

import contextlib
import os
from pathlib import Path

from jcxr.io.formats import ENSEMBLE, RESULTS, STUDY

RESULTS_TABLE = "results.csv"
RUN_MARKER = ".jcxr-run"  # Claims a run folder before there is anything to record.
# What `predict` fills in a results folder. The rest of it may be a person's, films included.
OUTPUT_FOLDERS = (
    *("masks", "heat", "suppressed", "stages", "overlays", "crops"),
    *("dicom/seg", "dicom/sr", "dicom/sc"),
)


def is_results_folder(folder: Path) -> bool:
    """Tells whether `predict` has written to `folder`, even if a copy lost the hidden files."""
    if RESULTS.is_at(folder) or any(folder.glob(".journal*.jsonl")):
        return True
    with contextlib.suppress(OSError), (folder / RESULTS_TABLE).open("rb") as table:
        header = table.readline(10_000)
        return all(column in header for column in (b"status", b"heart_width_px", b"chest_width_px"))
    return False


def is_written_by_jcxr(folder: Path) -> bool:
    """Tells whether `folder` is a run's, a study's or an ensemble's, or an output of `predict`."""
    for name in OUTPUT_FOLDERS:
        depth = name.count("/")
        if folder.match(name) and is_results_folder(folder.parents[depth]):
            return True
    return (
        _contains(folder, RUN_MARKER)
        or _contains(folder, STUDY.file, "scores")
        or _contains(folder, ENSEMBLE.file, "model.safetensors")
    )


def _contains(folder: Path, *names: str) -> bool:
    return all(os.path.exists(folder / name) for name in names)
