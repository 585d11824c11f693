"""Keeps a film's row true to the masks and segmentations that a person has edited or added."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jcxr.errors import InputError
from jcxr.evaluation import ctr
from jcxr.evaluation.zones import ZONES
from jcxr.imaging.structures import Masks, canonical_name, with_unions
from jcxr.io.masks import read_mask
from jcxr.io.output_folder import OutputFolder
from jcxr.workflows.predict.film_outputs import MEASUREMENTS, Form, mask_file, seg_file

Row = Mapping[str, Any]

_LUNGS = {"lungs", "left_lung", "right_lung"}
_OF_THE_CTR = {*_LUNGS, "heart"}


def reconcile(out: OutputFolder, form: Form, row: Row) -> Row:
    """Names a film's kept files in its row, and withholds the measurements that they contradict."""
    kept = list(filter(out.is_foreign, form.files(row["id"]))) if "status" in row else []
    if not kept:
        return row
    withheld = _contradicted(out.path, form, row, kept) & row.keys()
    said = f"Kept {', '.join(kept)}, which someone changed or added."
    if withheld:
        said += " Measurements that this may contradict are withheld."
    status = "flagged" if withheld else row["status"]
    shown = {column: value for column, value in row.items() if column not in withheld}
    return shown | {"status": status, "message": f"{row['message']} {said}".strip()}


def widths_agree(row: Row, masks: Masks) -> bool:
    """Whether `masks` give the widths in `row`, with their small pieces and without."""
    if len({mask.shape for mask in masks.values()}) > 1:
        return False
    readings = [with_unions(masks)]
    if masks.keys() >= _LUNGS:
        readings.append(with_unions({k: mask for k, mask in masks.items() if k != "lungs"}))
    widths = [float(row["heart_width_px"]), float(row["chest_width_px"])]
    found = (ctr.measure(each, has_specks=x) for each in readings for x in (True, False))
    return all(each and [each.heart.width, each.chest.width] == widths for each in found)


def read_masks(folder: Path, name: str, structures: Sequence[str]) -> dict[str, np.ndarray]:
    """Reads those of a film's masks that are in a results folder."""
    paths = {structure: folder / mask_file(structure, name) for structure in structures}
    return {structure: read_mask(str(path)) for structure, path in paths.items() if path.exists()}


def _contradicted(folder: Path, form: Form, row: Row, kept: Sequence[str]) -> set[str]:
    """Returns the columns whose values the kept files may not bear out."""
    name = row["id"]
    changed = {each for each in form.mask_names if mask_file(each, name) in kept}
    try:
        masks = read_masks(folder, name, form.mask_names)
        versions = [masks] if changed & _OF_THE_CTR else []
        if seg_file(name) in kept:
            versions.append(segments := _read_seg(folder / seg_file(name), row["file"]))
            changed |= {k for k in form.structures if not _is_equal(masks.get(k), segments.get(k))}
        ratio_holds = "ctr" not in row or all(
            widths_agree(row, {k: each[k] for k in each.keys() & _OF_THE_CTR}) for each in versions
        )
    except InputError:
        changed, ratio_holds = set(form.mask_names), False
    columns = set() if ratio_holds else set(MEASUREMENTS)
    for lesion in form.lesions:
        if lesion in changed:
            columns |= {f"{lesion}_found", f"{lesion}_score"}
        if lesion in changed or changed & _LUNGS:
            columns |= {f"{lesion}_{zone}" for zone in ZONES}
    return columns


def _is_equal(first: np.ndarray | None, second: np.ndarray | None) -> bool:
    return first is not None and second is not None and np.array_equal(first, second)


def _read_seg(path: Path, film_path: str) -> dict[str, np.ndarray]:
    from jcxr.io.dicom.segments import read_segments, referenced_films  # pydicom is slow to import.

    masks: dict[str, np.ndarray] = {}
    for film in referenced_films(str(path)):
        for label, mask in read_segments(str(path), film.instance, film_path):
            masks[canonical_name(label)] = masks.get(canonical_name(label), False) | mask
    return masks
