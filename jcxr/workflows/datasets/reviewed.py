"""Makes a data set of the films that a person has reviewed, or adds them to one."""

import collections
import contextlib
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jcxr.data.case import Case, SplitRule
from jcxr.data.fingerprints import Fingerprint, fingerprint_cases, fingerprint_film, fingerprint_of
from jcxr.data.folder import declared_kinds, load_datasets, new_dataset
from jcxr.data.patients import identify_patients
from jcxr.data.splits import split_cases
from jcxr.errors import InputError, refuse_faults
from jcxr.imaging.kinds import lesions_among
from jcxr.imaging.structures import sort_structures
from jcxr.io.files import picture_id
from jcxr.io.film import film_digest
from jcxr.io.formats import DATASET
from jcxr.io.mask_table import decode_runs
from jcxr.io.masks import encode_mask
from jcxr.io.output_folder import OutputFolder
from jcxr.io.reader import read
from jcxr.runtime.parallel import map_films
from jcxr.workflows.datasets.importing import ImportResult, check_masks, copy_film, naming_file
from jcxr.workflows.datasets.reviewed_table import ReviewedTable
from jcxr.workflows.predict import follow_up, reviews
from jcxr.workflows.predict.film_outputs import ResultsSchema
from jcxr.workflows.predict.inputs import listed_rows
from jcxr.workflows.predict.journal import FACTS
from jcxr.workflows.predict.results_folder import read_batch
from jcxr.workflows.predict.reviews import Revision

Row = Mapping[str, Any]


class _Incoming(NamedTuple):
    """Holds one film of the results.

    Attributes:
        review: what `cases.csv` is to say of its review, if it has had one.
        labelled: the structures that a person answers for.
        is_wanted: whether it is to be added. If not, it only loses any labels that it had.
    """

    row: Row
    fingerprint: Fingerprint
    review: dict[str, str]
    labelled: list[str]
    is_wanted: bool


def import_reviewed(results: Path, folder: Path, *, unlabelled: bool) -> ImportResult:
    """Adds the accepted and corrected films of a results folder to the data set `folder`.

    A film that is there already, under any name, keeps its split and takes its newer labels. A new
    film takes the split of its patient or of its copy, if either is there.

    Args:
        unlabelled: whether the films that nobody has reviewed come along, without masks.
    """
    schema, entries, _ = read_batch(OutputFolder(results))
    rows = [entry.row for entry in entries if "film" in entry.row[FACTS]]
    is_new = not (folder / "images").is_dir()

    def attempt(row: Row) -> _Incoming | str | None:
        try:
            return _read_incoming(results, schema, row, unlabelled=unlabelled)
        except InputError as error:
            return naming_file(error, row["file"])

    found = list(map_films(attempt, rows, "Reading"))
    failures = [each for each in found if isinstance(each, str)]
    films = [each for each in found if isinstance(each, _Incoming)]
    if is_new and not any(film.labelled for film in films):
        cause = f" {failures[0]}" if failures else " Review some with `jcxr review`."
        raise InputError(f"{results} has no accepted or corrected film to import.{cause}")

    notes: list[str] = []
    with _held(folder, is_new=is_new) as out:
        existing = [] if is_new else load_datasets([folder])
        table = ReviewedTable(out.path, existing)
        placed = _place(films, existing, table, _patient_names(rows))
        table.write()  # First, since a film without a row would make the data set unusable.
        counts = collections.Counter[str]()
        present = {case.id for case in existing}
        for name, film in placed.items():
            if name not in present:
                copy_film(Path(film.row["file"]), out.path / "images" / name)
            if film.review:
                counts.update(_write_labels(out, results, schema, name, film, notes))
        _declare_kinds(out.path, schema, existing)
    if not unlabelled and (left_out := found.count(None)):
        notes.append(f"{left_out} films are not reviewed. --unlabelled brings them along.")
    splits = collections.Counter(table.split_of(name) for name, f in placed.items() if f.labelled)
    notes.append(
        "Labelled: " + ", ".join(f"{splits[s]} {s}" for s in ("train", "val", "test")) + "."
    )
    mask_counts = {name: counts[name] for name in sort_structures(counts)}
    return ImportResult(len(placed), mask_counts, "", notes, failures)


@contextlib.contextmanager
def _held(folder: Path, *, is_new: bool) -> Iterator[OutputFolder]:
    with new_dataset(folder) if is_new else contextlib.nullcontext(folder) as path:
        out = OutputFolder(path)
        with out.claimed():
            yield out


def _read_incoming(
    results: Path, schema: ResultsSchema, row: Row, *, unlabelled: bool
) -> _Incoming | None:
    """Reads and checks a film, unless it has never been reviewed and is not wanted."""
    revisions = reviews.history(results, row["id"])
    if not revisions and not unlabelled:
        return None
    revision = reviews.standing(revisions, row)
    film = read(row["file"])
    if film_digest(film) != row[FACTS]["film"]:
        raise InputError(f"{row['file']} has changed since its review. Run `jcxr predict` again.")
    is_passed = revision is not None and revision.decision != reviews.REJECTED
    is_wanted = is_passed or (unlabelled and not revision and bool(film.pixels.any()))
    if is_wanted and row[FACTS]["negative"]:
        raise InputError(f"{row['file']} is a negative. Export it with bone bright.")
    review = {"reviewed_at": revisions[-1].time} if revisions else {}
    labelled = list(_labels(schema, row, revision))
    if revision:
        accepted = [name for name in labelled if name not in revision.edited]
        review |= {
            "reviewed": revision.decision,
            "accepted_from": revision.model if accepted else "",
        }
        review["accepted"] = " ".join(accepted)
        review["corrected"] = " ".join(name for name in labelled if name in revision.edited)
        if revision.moved and revision.measurement:
            review["ctr"] = str(round(revision.measurement.ctr, 4))
    return _Incoming(row, fingerprint_of(film, {}), review, labelled, is_wanted)


def _labels(schema: ResultsSchema, row: Row, revision: Revision | None) -> dict[str, np.ndarray]:
    """Returns the masks that a person answers for. An empty organ is left unlabelled."""
    if not revision:
        return {}
    shape = tuple(row[FACTS]["shape"])
    masks = {name: decode_runs(revision.masks[name], shape) for name in revision.vouched}
    return check_masks(masks, _kinds(schema), published=False)


def _kinds(schema: ResultsSchema) -> dict[str, str]:
    return {name: "lesion" if name in schema.lesions else "organ" for name in schema.structures}


def _patient_names(rows: Sequence[Row]) -> dict[str, str]:
    """Names each film's patient or, failing that, its study. The names are the same in every round.

    A name such as `patient_12` leaves a film linked to its PatientID in other data sets too.
    """
    names = {}
    for row, key in zip(rows, follow_up.patient_keys(rows), strict=True):
        study = row[FACTS].get("study")
        names[row["id"]] = f"patient_{int(key, 16)}" if key else f"study_{study}" if study else ""
    return names


def _place(
    films: Sequence[_Incoming],
    existing: Sequence[Case],
    table: ReviewedTable,
    patients: Mapping[str, str],
) -> dict[str, _Incoming]:
    """Enters `films` in the table, each with an id and a split, and returns them by that id.

    Args:
        patients: a name for each film's patient, by its id in the results.
    """
    faults: list[str] = []
    fingerprints = fingerprint_cases(existing, faults, fingerprint_film)
    refuse_faults(faults)
    if not all(case.split for case in existing):  # From now on they must not move.
        existing = split_cases(existing, fingerprints, SplitRule(), faults)
    id_of = {fingerprints[case.id].film: case.id for case in existing}
    taken = {case.id.casefold() for case in existing}
    files = [film.row["file"] for film in films]
    listed = listed_rows([], files)

    placed, added = {}, []
    for film in films:
        name = id_of.get(film.fingerprint.film)
        if not name and film.is_wanted:
            name = id_of[film.fingerprint.film] = _free_id(picture_id(film.row["id"]), taken)
            fingerprints[name] = film.fingerprint
            table.add(name, listed.get(film.row["file"], ()), patients[film.row["id"]])
            added.append(table.case_of(name, film.row["file"], is_labelled=bool(film.labelled)))
        if name and table.record_review(name, film.review):
            placed[name] = film
    old = [dataclasses.replace(case, dataset="data") for case in existing]
    cases = split_cases(identify_patients([*old, *added]), fingerprints, SplitRule(), faults)
    refuse_faults(faults)
    table.set_splits(cases)
    return placed


def _free_id(wanted: str, taken: set[str]) -> str:
    """Returns `wanted`, with a number if another film has that id, and adds it to `taken`."""
    name, number = wanted, 1
    while name.casefold() in taken:
        number += 1
        name = f"{wanted}~{number}"
    taken.add(name.casefold())
    return name


def _write_labels(
    out: OutputFolder,
    results: Path,
    schema: ResultsSchema,
    name: str,
    film: _Incoming,
    notes: list[str],
) -> list[str]:
    """Replaces the labels that an earlier review gave a film, and lists the new ones."""
    revision = reviews.standing(reviews.history(results, film.row["id"]), film.row)
    labels = _labels(schema, film.row, revision)
    written = []
    for structure in {*labels, *(path.name for path in out.path.glob("masks/*/"))}:
        file = f"masks/{structure}/{name}.png"
        if structure not in labels:
            out.remove(file)
        elif out.offer(file, encode_mask(labels[structure])):
            written.append(structure)
        else:
            notes.append(
                f"Kept {out.path / file}, which no review wrote. Delete it for the new one."
            )
    return written


def _declare_kinds(folder: Path, schema: ResultsSchema, existing: Sequence[Case]) -> None:
    """Records the kind of each new structure whose name alone would give it the other."""
    present = {path.name for path in folder.glob("masks/*/") if any(path.rglob("*.png"))}
    by_name = lesions_among(schema.structures, {})
    unusual = {
        name: kind
        for name, kind in _kinds(schema).items()
        if name in present and (name in by_name) != (kind == "lesion")
    }
    if unusual.keys() - declared_kinds(existing).keys():
        record = DATASET.read(folder)
        DATASET.write(folder, record | {"kinds": unusual | record.get("kinds", {})})
