"""Score one folder of masks against another."""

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
from jcxr.io.files import require_folder
from jcxr.io.film import Film
from jcxr.io.masks import read_greys, read_mask
from jcxr.workflows.evaluate import scoring
from jcxr.workflows.evaluate.scoring import ScoringOptions
from jcxr.workflows.evaluate.selection import select
from jcxr.workflows.outcome import Outcome


def score(
    predicted: Path, truth: Path, out: Path, options: ScoringOptions, seed: int = 0
) -> Outcome:
    """A predicted mask that is missing or unreadable counts as empty, and as a failure."""
    for folder in (predicted, truth):
        require_folder(folder)
        if not (folder / "masks").is_dir():
            raise InputError(f"{folder} has no masks folder. Give the folder that holds masks/.")
    faults, notes = list[str](), list[str]()
    cases, paths = identify_patients(list_cases(truth, faults)), list_masks(predicted, faults)
    refuse_faults(faults)
    scoring.check_columns(cases, options.by)
    # `predict` was given the whole data set, and not its images.
    is_whole = not paths.keys() & {case.id for case in cases}
    below = "images/" if is_whole and any(name.startswith("images/") for name in paths) else ""
    paths = {name.removeprefix(below): masks for name, masks in paths.items()}
    given = {name for masks in paths.values() for name in masks}
    labelled = {name for case in cases for name in case.labelled}
    shared = names_with_unions(given) & labelled
    if unmatched := paths.keys() - {case.id for case in cases}:
        notes.append(f"{len(unmatched)} predicted films, such as {min(unmatched)}, have no truth.")
    if not shared or len(unmatched) == len(paths):
        raise InputError(
            f"{predicted} and {truth} share no mask. Give both the same masks/<structure>/<id>.png."
        )
    if absent := labelled - shared:
        notes.append(
            f"Not predicted for any film, so not scored: {', '.join(sort_structures(absent))}."
        )
    lesions = lesions_among(shared, declared_kinds(cases))
    notes += patient_notes(cases)
    cases = [c for c in select(cases, options.split, SplitRule(seed), notes) if c.labelled & shared]
    hot = {folder.name for folder in (predicted / "heat").glob("*/")}
    failures = []

    def predict(case: Case, film: Film | None, true: Masks) -> tuple[Masks, Masks]:
        shape = next(iter(true.values())).shape
        masks, ours = {name: np.zeros(shape, bool) for name in given}, paths.get(case.id, {})
        for name, path in ours.items():
            try:
                mask = read_mask(path)
                check_size(path, mask, next(iter(case.masks.values())), shape)
                masks[name] = mask
            except InputError as error:
                failures.append(f"Scored as empty: {error}")
        derived = side_pairs(given).keys() - ours.keys()
        heat = {name: np.zeros(shape, np.float32) for name in given & hot}
        for name in heat.keys() & ours.keys():
            try:
                greys = read_greys(path := str(predicted / "heat" / name / f"{below}{case.id}.png"))
                check_size(path, greys, ours[name], shape)
                heat[name] = greys
            except InputError as error:
                failures.append(f"Scored as cold: {error}")
        return with_unions({k: v for k, v in masks.items() if k not in derived}), heat

    missing = [
        c.id for c in cases if (c.labelled & shared) - names_with_unions(paths.get(c.id, {}))
    ]
    if missing:
        failures.append(
            f"Scored as empty: {len(missing)} films, such as {missing[0]}, lack a mask in "
            f"{predicted}. If only one split was predicted, give --split."
        )
    with scoring.claim(out) as output:
        results = scoring.score_cases(cases, predict, lesions, options.tolerance)
        results.failures += sorted(failures)
        results.notes += notes
        return scoring.write_results(output, results, options)
