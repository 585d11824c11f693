"""Reads the masks and segmentations that a person has changed in a results folder."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jcxr.errors import InputError
from jcxr.imaging.structures import Masks, canonical_name, side_pairs, with_unions
from jcxr.inference.quality import midline
from jcxr.io.mask_table import decode_masks
from jcxr.io.masks import read_mask
from jcxr.io.output_folder import OutputFolder
from jcxr.workflows.predict import reviews
from jcxr.workflows.predict.corrections import MEASURED_FROM, Correction
from jcxr.workflows.predict.film_outputs import ResultsSchema, mask_file, seg_file
from jcxr.workflows.predict.journal import FACTS
from jcxr.workflows.predict.reviews import Revision

Row = Mapping[str, Any]


def edited_files(out: OutputFolder, schema: ResultsSchema, name: str) -> dict[str, str]:
    """Returns the digest of each of a film's masks and its SEG that a person changed or added."""
    files = [*(mask_file(each, name) for each in schema.mask_names), seg_file(name)]
    return {file: out.digest(file) or "" for file in files if out.is_foreign(file)}


def with_edits(
    folder: Path, schema: ResultsSchema, row: Row, masks: Masks, files: Sequence[str]
) -> dict[str, np.ndarray]:
    """Returns `masks`, which have no unions, with what a person's `files` change of them.

    Raises:
        InputError: if a file cannot be read or is of another size, or if two of them disagree.
    """
    shape, before = tuple(row[FACTS]["shape"]), with_unions(masks)
    structure_of = {mask_file(each, row["id"]): each for each in schema.mask_names}
    changes: dict[str, np.ndarray] = {}
    for file in files:
        if file in structure_of:
            found = {structure_of[file]: read_mask(str(folder / file))}
        else:
            found = read_seg(folder / file, row["file"])
        for name, mask in found.items():
            if mask.shape != shape:
                raise InputError(f"{file} is not of its film's size, {shape[1]}x{shape[0]}.")
            if not np.array_equal(changes.get(name, mask), mask) and _differs(before, name, mask):
                raise InputError(f"{file} and another file change {name} differently. Delete one.")
            if _differs(before, name, mask):
                changes[name] = mask
    result = {**masks, **{name: changes[name] for name in schema.structures if name in changes}}
    for union, sides in side_pairs(schema.structures).items():
        if union in changes and changes.keys().isdisjoint(sides):
            result |= zip(
                sides, _share_out(changes[union], *(masks.get(s) for s in sides)), strict=True
            )
        elif union in changes and _differs(with_unions(result), union, changes[union]):
            raise InputError(
                f"The edited {union} and its edited sides disagree. Delete one of them."
            )
    return result


def take_in(
    out: OutputFolder, schema: ResultsSchema, row: Row, model: Masks, *, is_new_film: bool
) -> list[Revision]:
    """Brings a film's review up to date with the files that a person has changed, and returns it.

    Their changes apply to the last decision of `jcxr review`, or else to the model's masks. So
    deleting such a file withdraws its change.

    Args:
        model: its masks, without unions.
        is_new_film: whether this id was another film's until now. The files are then that one's.

    Raises:
        InputError: as `with_edits` does.
    """
    files, film = edited_files(out, schema, row["id"]), row[FACTS]["film"]
    revisions = stored = reviews.history(out.path, row["id"])
    if (is_new_film and files) or (revisions and revisions[-1].film != film):
        revisions = [*revisions, Revision("", reviews.NEW_FILM, film, files=files)]
    base = next((r for r in revisions[::-1] if r.source != reviews.FILES), None)
    base = base or Revision("", reviews.PAGE, film)
    unseen = [file for file, digest in files.items() if base.files.get(file) != digest]
    latest = revisions[-1] if revisions else base

    wanted = base
    if unseen and (edited := _edited_revision(out.path, schema, row, model, base, unseen)):
        wanted = dataclasses.replace(edited, files=files)
    is_same = (wanted.files, wanted.masks, wanted.decision) == (
        latest.files,
        latest.masks,
        latest.decision,
    )
    if not is_same:
        revisions = [*revisions, wanted]
    if revisions is not stored:
        with out.exclusively():
            if len(newer := reviews.history(out.path, row["id"])) != len(stored):
                return newer  # The review page has decided meanwhile.
            reviews.save(out.path, row["id"], revisions)
    return revisions


def _edited_revision(
    folder: Path,
    schema: ResultsSchema,
    row: Row,
    model: Masks,
    base: Revision,
    files: Sequence[str],
) -> Revision | None:
    """Applies a person's `files` to the revision `base`. Returns None if they change no pixel."""
    shape = tuple(row[FACTS]["shape"])
    start = {**model, **decode_masks(base.own_masks, shape)}
    masks = with_edits(folder, schema, row, start, files)
    if not (edited := Correction(row, start, masks).edited()):
        return None
    still_moved = [n for n in base.moved if n in base.spans and MEASURED_FROM[n].isdisjoint(edited)]
    shown = {**start, **decode_masks(base.model_masks, shape)}
    if base.decision == reviews.REJECTED:  # As a flag does, that outlasts an edit of a clavicle.
        row = {**row, "status": "flagged"}
    correction = Correction(row, shown, masks, {name: base.span(name) for name in still_moved})
    is_passed = base.decision in (reviews.ACCEPTED, reviews.CORRECTED)
    revision = correction.revision(reviews.FILES, schema.lesions, seen_whole=is_passed)
    # A later model may have added structures, which nobody has seen.
    vouched = [name for name in revision.vouched if name in (*base.masks, *revision.edited)]
    return dataclasses.replace(revision, model=base.model or revision.model, vouched=vouched)


def release_files(out: OutputFolder, revision: Revision) -> None:
    """Lets jcxr replace those of a person's masks that they have since passed in `jcxr review`."""
    if revision.source == reviews.PAGE:
        own = [file for file, digest in revision.files.items() if out.digest(file) == digest]
        out.adopt([file for file in own if file.endswith(".png")], known=True)


def read_seg(path: Path, film_path: str) -> dict[str, np.ndarray]:
    """Reads the masks of a DICOM segmentation of one film, by structure."""
    from jcxr.io.dicom.segments import read_segments, referenced_films  # pydicom is slow to import.

    masks: dict[str, np.ndarray] = {}
    for film in referenced_films(str(path)):
        for label, mask in read_segments(str(path), film.instance, film_path):
            masks[canonical_name(label)] = masks.get(canonical_name(label), False) | mask
    return masks


def _differs(masks: Masks, name: str, mask: np.ndarray) -> bool:
    return name not in masks or not np.array_equal(masks[name], mask)


def _share_out(
    union: np.ndarray, left: np.ndarray | None, right: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Parts an edited union into its two sides. The midline decides the side of new pixels."""
    left, right = (union & (False if side is None else side) for side in (left, right))
    added = union & ~left & ~right
    if not added.any():
        return left, right
    is_mirrored = left.any() and right.any() and left.any(0).argmax() < right.any(0).argmax()
    is_left = (np.arange(union.shape[1]) >= midline(union)) != is_mirrored
    return left | (added & is_left), right | (added & ~is_left)
