"""Finds every fault in data sets, before any training."""

import collections
import dataclasses
from collections.abc import Sequence
from pathlib import Path

from jcxr.data.case import SPLITS, Case, SplitRule
from jcxr.data.examples import read_target
from jcxr.data.fingerprints import fingerprint_cases
from jcxr.data.folder import declared_kinds, list_datasets
from jcxr.data.patients import patient_notes
from jcxr.data.splits import split_cases
from jcxr.errors import InputError
from jcxr.imaging.kinds import describe_kinds, lesions_among
from jcxr.imaging.structures import sort_structures
from jcxr.io.reader import read
from jcxr.runtime.parallel import map_films


@dataclasses.dataclass(frozen=True)
class CheckResult:
    """Holds what a check of data sets found.

    Attributes:
        counts: of films, patients, masks and so on, each by split.
        notes: how the structures, the patients and the splits were understood.
        faults: all that would stop training.
    """

    counts: dict[str, dict[str, int]]
    notes: list[str]
    faults: list[str]


def check(folders: Sequence[Path], seed: int = 0) -> CheckResult:
    """Decodes every file of the data sets. `seed` splits those that have no split column."""
    faults: list[str] = []
    cases = list_datasets(folders, faults)
    splits_are_drawn = any(case.split is None for case in cases)
    cases = split_cases(cases, fingerprint_cases(cases, faults), SplitRule(seed), faults)
    pairs = [case for case in cases if case.target]
    if not faults:
        faults += filter(None, map_films(_target_fault, pairs, "Reading"))
    names = sort_structures(name for case in cases for name in case.masks)

    groups = {
        "films": cases,
        "patients": list({case.person: case for case in cases}.values()),
        "reference CTRs": [case for case in cases if case.ctr],
        **{f"{name} masks": [case for case in cases if name in case.masks] for name in names},
    }
    if unmasked := [case for case in cases if not case.masks and not case.target]:
        groups["films without masks"] = unmasked
    if pairs:
        groups["targets"] = pairs
    kinds = declared_kinds(cases)
    notes = [describe_kinds(names, lesions_among(names, kinds), kinds)] if names else []
    if not names and not pairs:
        notes.append(
            "There are no masks, which would be in masks/<structure>/<id>.png. Such films train "
            "with a teacher, or beside films that have masks under compact:semi."
        )
    notes += patient_notes(cases)
    if splits_are_drawn and not faults:
        notes.append(f"With no split column, patients are split from the seed ({seed}).")
    return CheckResult({label: _by_split(group) for label, group in groups.items()}, notes, faults)


def _by_split(cases: Sequence[Case]) -> dict[str, int]:
    counts = collections.Counter(case.split for case in cases)
    return {split: counts[split] for split in SPLITS}


def _target_fault(case: Case) -> str:
    try:
        read_target(case, read(str(case.image)))
    except InputError as error:
        return str(error)
    return ""
