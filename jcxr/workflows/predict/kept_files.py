"""Keeps a film's row true to those of a person's files that its review could not take in."""

import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jcxr.errors import InputError
from jcxr.evaluation import ctr
from jcxr.evaluation.zones import ZONES
from jcxr.imaging.structures import CHEST, Masks, with_unions
from jcxr.io.masks import read_mask
from jcxr.io.output_folder import OutputFolder
from jcxr.workflows.predict.cells import MEASUREMENTS, extent_columns
from jcxr.workflows.predict.edited_files import read_seg
from jcxr.workflows.predict.film_outputs import ResultsSchema, mask_file, seg_file
from jcxr.workflows.predict.journal import FACTS

Row = Mapping[str, Any]

_LUNGS = {"lungs", "left_lung", "right_lung"}
_CTR_STRUCTURES = {*_LUNGS, CHEST, "heart"}


def reconcile(out: OutputFolder, schema: ResultsSchema, row: Row) -> Row:
    """Names a film's kept files in its row, and withholds the measurements that they contradict."""
    if "status" not in row:  # It has not been done yet.
        return row
    taken_in = row.get(FACTS, {}).get("taken_in", {})
    foreign = filter(out.is_foreign, schema.files(row["id"]))
    kept = [name for name in foreign if taken_in.get(name) != out.digest(name)]
    if not kept:
        return row
    changed = [each for each in schema.mask_names if mask_file(each, row["id"]) in kept]
    extents = {column for each in changed for column in extent_columns(each)}
    withheld = (_contradicted(out.path, schema, row, kept) | extents) & row.keys()
    note = f"Kept {', '.join(kept)}, which someone changed or added."
    if withheld:
        note += " Measurements that this may contradict are withheld."
    status = "flagged" if withheld - extents else row["status"]
    shown = {column: value for column, value in row.items() if column not in withheld}
    return shown | {"status": status, "message": f"{row['message']} {note}".strip()}


def widths_agree(row: Row, masks: Masks) -> bool:
    """Says whether `masks` give the widths in `row`, with their small components and without."""
    if len({mask.shape for mask in masks.values()}) > 1:
        return False
    readings = [with_unions(masks)]
    if masks.keys() >= _LUNGS:
        readings.append(with_unions({k: mask for k, mask in masks.items() if k != "lungs"}))
    widths = [float(row["heart_width_px"]), float(row["chest_width_px"])]
    tilt = float(row.get("tilt") or 0)
    for reading, drop_small_components in itertools.product(readings, (True, False)):
        found = ctr.measure(reading, drop_small_components=drop_small_components, tilt=tilt)
        if not found or [found.heart.width, found.chest.width] != widths:
            return False
    return True


def read_masks(folder: Path, name: str, structures: Sequence[str]) -> dict[str, np.ndarray]:
    """Reads those of a film's masks that are in a results folder."""
    paths = {structure: folder / mask_file(structure, name) for structure in structures}
    return {structure: read_mask(str(path)) for structure, path in paths.items() if path.exists()}


def _contradicted(folder: Path, schema: ResultsSchema, row: Row, kept: Sequence[str]) -> set[str]:
    """Returns the columns whose values the kept files may not bear out."""
    name = row["id"]
    changed = {each for each in schema.mask_names if mask_file(each, name) in kept}
    try:
        masks = read_masks(folder, name, schema.mask_names)
        versions = [masks] if changed & _CTR_STRUCTURES else []
        if seg_file(name) in kept:
            segments = read_seg(folder / seg_file(name), row["file"])
            versions.append(segments)
            changed |= {
                k for k in schema.structures if not _is_equal(masks.get(k), segments.get(k))
            }
        ctr_holds = "ctr" not in row or all(
            widths_agree(row, {k: each[k] for k in each.keys() & _deciding(changed)})
            for each in versions
        )
    except InputError:
        changed, ctr_holds = set(schema.mask_names), False
    columns = set() if ctr_holds else set(MEASUREMENTS)
    for lesion in schema.lesions:
        if lesion in changed:
            columns |= {f"{lesion}_found", f"{lesion}_score"}
        if lesion in changed or changed & _LUNGS:
            columns |= {f"{lesion}_{zone}" for zone in ZONES}
    return columns


def _deciding(changed: set[str]) -> set[str]:
    """Returns the structures that decide the CTR, once a person has `changed` some.

    The model's own mask of the chest must not hide a lung that they have made narrower.
    """
    is_outdated = bool(changed & _LUNGS) and CHEST not in changed
    return _CTR_STRUCTURES - {CHEST} if is_outdated else _CTR_STRUCTURES


def _is_equal(first: np.ndarray | None, second: np.ndarray | None) -> bool:
    return first is not None and second is not None and np.array_equal(first, second)
