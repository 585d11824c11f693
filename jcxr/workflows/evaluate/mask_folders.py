"""Scores one folder of masks against another, with no model."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from jcxr.data.case import Case, SplitRule, check_size
from jcxr.data.folder import declared_kinds, list_cases, list_masks
from jcxr.data.patients import identify_patients, patient_notes
from jcxr.errors import InputError, refuse_faults
from jcxr.imaging.kinds import lesions_among
from jcxr.imaging.structures import (
    Masks,
    names_with_unions,
    side_pairs,
    sort_structures,
    with_unions,
)
from jcxr.io import mask_table
from jcxr.io.files import require_folder
from jcxr.io.film import Film
from jcxr.io.mask_table import TableMask
from jcxr.io.masks import read_greys, read_mask
from jcxr.workflows.evaluate import scoring
from jcxr.workflows.evaluate.masks import MaskScores, Predicted, score_masks, summarise_masks
from jcxr.workflows.evaluate.scoring import ScoringOptions
from jcxr.workflows.evaluate.selection import select


def score_folder(
    predicted: Path, truth: Path, out: Path, options: ScoringOptions, seed: int = 0
) -> MaskScores:
    """Scores the masks or `masks.csv` of `predicted` against `truth/masks`, into `out`.

    A predicted mask that is missing or unreadable counts as empty, and as a failure.

    Args:
        seed: splits `truth`, if it has no split column.
    """
    for folder in (predicted, truth):
        require_folder(folder)
        has_table = folder is predicted and (folder / mask_table.FILE_NAME).is_file()
        if not has_table and not (folder / "masks").is_dir():
            raise InputError(f"{folder} has no masks folder. Give the folder that holds masks/.")
    faults: list[str] = []
    cases = identify_patients(list_cases(truth, faults))
    saved = _SavedPredictions(predicted, cases, faults)
    refuse_faults(faults)
    scoring.check_columns(cases, options.by)

    labelled = {name for case in cases for name in case.labelled}
    shared = names_with_unions(saved.structures) & labelled
    unmatched = saved.paths.keys() - {case.id for case in cases}
    if not shared or len(unmatched) == len(saved.paths):
        raise InputError(
            f"{predicted} and {truth} share no mask. Give both the same masks/<structure>/<id>.png."
        )
    notes = []
    if unmatched:
        notes.append(f"{len(unmatched)} predicted films, such as {min(unmatched)}, have no truth.")
    if absent := sort_structures(labelled - shared):
        notes.append(f"Not predicted for any film, so not scored: {', '.join(absent)}.")
    notes += patient_notes(cases)

    lesions = lesions_among(shared, declared_kinds(cases))
    cases = select(cases, options.split, SplitRule(seed), notes)
    cases = [case for case in cases if case.labelled & shared]
    saved.note_missing(cases, shared)
    with scoring.claim(out) as output:
        scored = score_masks(cases, saved.read, lesions, options)
        scored.failures += sorted(saved.failures)
        scored.notes += notes
        scores = summarise_masks(scored, options)
        scoring.write_scores(output, scores)
    return scores


class _SavedPredictions:
    """Reads the masks and heat maps that a model wrote to `folder`.

    Attributes:
        paths: of the masks, or their rows of `masks.csv`, by case id and then by structure.
        structures: those that any film has a mask of.
        failures: a message for each file that was missing or could not be used.
    """

    def __init__(self, folder: Path, cases: Sequence[Case], faults: list[str]) -> None:
        paths: dict[str, Mapping[str, str | TableMask]] = {**list_masks(folder, faults)}
        if (table := folder / mask_table.FILE_NAME).is_file():
            for name, masks in mask_table.read_mask_table(table).items():
                paths[name] = {**masks, **paths.get(name, {})}  # A file is a person's later edit.
        # If `predict` was given a whole data set, its ids start with the folder of the images.
        ids_match = paths.keys() & {case.id for case in cases}
        has_prefix = not ids_match and any(name.startswith("images/") for name in paths)
        self._prefix = "images/" if has_prefix else ""
        self._folder = folder
        self.paths = {name.removeprefix(self._prefix): masks for name, masks in paths.items()}
        self.structures = {name for masks in paths.values() for name in masks}
        self.failures: list[str] = []
        self._with_heat = self.structures & {path.name for path in folder.glob("heat/*/")}

    def note_missing(self, cases: Sequence[Case], scored: set[str]) -> None:
        """Adds one failure for all the `cases` that lack a mask of any of `scored`."""
        missing = [
            case.id
            for case in cases
            if (case.labelled & scored) - names_with_unions(self.paths.get(case.id, {}))
        ]
        if missing:
            self.failures.append(
                f"Scored as empty: {len(missing)} films, such as {missing[0]}, lack a mask in "
                f"{self._folder}. If only one split was predicted, give --split."
            )

    def read(self, case: Case, film: Film | None, truth: Masks) -> Predicted:
        """Returns a case's masks and heat maps. It is a `PredictMasks`."""
        shape = next(iter(truth.values())).shape
        return Predicted(self._read_masks(case, shape), self._read_heat(case, shape))

    def _read_masks(self, case: Case, shape: tuple[int, ...]) -> Masks:
        paths = self.paths.get(case.id, {})
        derived_unions = side_pairs(self.structures).keys() - paths.keys()
        masks = {name: np.zeros(shape, bool) for name in self.structures - derived_unions}
        for name, path in paths.items():
            try:
                mask = read_mask(path) if isinstance(path, str) else path.decode()
                check_size(str(path), mask, next(iter(case.masks.values())), shape)
                masks[name] = mask
            except InputError as error:
                self.failures.append(f"Scored as empty: {error}")
        return with_unions(masks)

    def _read_heat(self, case: Case, shape: tuple[int, ...]) -> Masks:
        paths = self.paths.get(case.id, {})
        heat = {name: np.zeros(shape, np.float32) for name in self._with_heat}
        for name in heat.keys() & paths.keys():
            path = str(self._folder / "heat" / name / f"{self._prefix}{case.id}.png")
            try:
                greys = read_greys(path)
                check_size(path, greys, str(paths[name]), shape)
                heat[name] = greys
            except InputError as error:
                self.failures.append(f"Scored as cold: {error}")
        return heat
