"""Splits cases by patient, and finds any patient or picture that leaks between splits."""

import collections
import dataclasses
import hashlib
from collections.abc import Hashable, Mapping, Sequence

from scipy.cluster.hierarchy import DisjointSet

from jcxr.data.case import Case, SplitRule
from jcxr.data.cases_table import MISSING_VALUES
from jcxr.data.copies import find_copies
from jcxr.data.fingerprints import Fingerprint

Fold = tuple[int, int]  # Its index, from 0, and the number of folds.
Group = list[Case]  # Films that must share a split: a patient's, with any copies of them.

_TEST_FRACTION = 0.2
_VAL_FRACTION = 0.1
_MIN_GROUPS = 3  # One for each split.
_RARE_STRATUM = ("",)  # No structure has this name.


def split_cases(
    cases: Sequence[Case],
    fingerprints: Mapping[str, Fingerprint],
    rule: SplitRule,
    faults: list[str],
    fold: Fold | None = None,
) -> list[Case]:
    """Gives a split to each case that has none, and checks that nothing leaks between splits.

    A patient's films stay together, and so do copies of a picture. Copies are found from
    `fingerprints`, which holds the fingerprints by id of the cases that were decoded. In each data
    set, about 20% of the patients without a split go to test, 10% to val and the rest to train.

    Args:
        rule: the seed, and the version of the procedure.
        faults: receives a message for each patient or picture that is in two splits.
        fold: for cross-validation. Every case is then split anew, and is a test case in just
            one of the folds.

    Returns:
        `cases` in the same order, each with a split.
    """
    working = [_as_seen_by(rule, case) for case in cases]
    if fold:
        working = [dataclasses.replace(case, split=None) for case in working]
    thumbnails = {film_id: fingerprint.thumbnail for film_id, fingerprint in fingerprints.items()}
    originals = find_copies(thumbnails)
    splits = _assign_splits(_group_cases(working, originals), rule, fold)

    working = [dataclasses.replace(case, split=splits[case.id]) for case in working]
    faults += _patient_leaks(working)
    faults += _picture_leaks(working, originals)
    return [dataclasses.replace(case, split=splits[case.id], split_column="") for case in cases]


def with_recorded_splits(
    cases: Sequence[Case], recorded: Mapping[str, str], rule: SplitRule
) -> list[Case]:
    """Gives each case whose split `rule` would draw the one that is `recorded` for its id.

    Such a case goes to train if nothing is recorded for it.
    """
    return [
        dataclasses.replace(case, split=recorded.get(case.id, "train"))
        if is_drawn(case, rule)
        else case
        for case in cases
    ]


def is_drawn(case: Case, rule: SplitRule) -> bool:
    """Tells whether `rule` must draw this case's split, since it finds none in `cases.csv`."""
    return not _as_seen_by(rule, case).split


def _as_seen_by(rule: SplitRule, case: Case) -> Case:
    """Returns `case` with the patient and the split that this version of the rule knows of.

    Version 1 reads only the columns named `patient` and `split`.
    """
    if rule.version != 1:
        return case
    patient = case.columns.get("patient", "")
    if patient.lower() in MISSING_VALUES:
        patient = case.id.removeprefix(case.prefix)
    split = case.split if case.split_column in ("", "split") else None
    return dataclasses.replace(case, patient=patient, linked_patient="", split=split)


def _group_cases(cases: Sequence[Case], originals: Mapping[str, str]) -> list[Group]:
    """Groups cases by patient, and merges the groups of patients who have the same picture."""
    people = DisjointSet(case.person for case in cases)
    first_person_of_picture: dict[str, Hashable] = {}
    for case in cases:
        picture = originals.get(case.id, case.id)
        first_person = first_person_of_picture.setdefault(picture, case.person)
        people.merge(case.person, first_person)
    groups = collections.defaultdict(list)
    for case in cases:
        groups[people[case.person]].append(case)
    return list(groups.values())


def _assign_splits(groups: Sequence[Group], rule: SplitRule, fold: Fold | None) -> dict[str, str]:
    """Returns splits by id: the case's own, or one given in its group, or one that is drawn."""
    splits: dict[str, str] = {}
    unsplit_by_dataset = collections.defaultdict(list)
    for group in groups:
        if given := [case.split for case in group if case.split]:
            splits |= {case.id: case.split or given[0] for case in group}
        else:
            unsplit_by_dataset[group[0].dataset].append(group)
    for unsplit in unsplit_by_dataset.values():
        splits |= _draw_splits(unsplit, rule, fold)
    return splits


def _draw_splits(groups: Sequence[Group], rule: SplitRule, fold: Fold | None) -> dict[str, str]:
    """Shuffles one data set's groups, divides each stratum of them, and returns splits by id."""
    shuffled = sorted(groups, key=lambda group: _shuffle_key(group, rule.seed))
    strata = _stratify(shuffled) if rule.version > 1 else [shuffled]
    splits: dict[str, str] = {}
    for stratum in strata:
        splits |= _divide(stratum, fold)
        if fold:  # Each stratum starts at another fold, so that no fold gets all the remainders.
            index, folds = fold
            fold = (index + len(stratum)) % folds, folds
    return splits


def _shuffle_key(group: Group, seed: int) -> bytes:
    """Ranks patients by a hash, so that adding some to a data set moves few of the others."""
    _, patient = min(case.person for case in group)
    return hashlib.sha256(ascii((seed, patient)).encode()).digest()


def _stratify(groups: Sequence[Group]) -> list[list[Group]]:
    """Sorts groups by the structures that they label. Those of rare combinations go together."""
    labelled = [frozenset(name for case in group for name in _labels(case)) for group in groups]
    counts = collections.Counter(labelled)
    strata = collections.defaultdict(list)
    for group, names in zip(groups, labelled, strict=True):
        is_rare = bool(names) and counts[names] < _MIN_GROUPS
        key = _RARE_STRATUM if is_rare else tuple(sorted(names))
        strata[key].append(group)
    return [strata[key] for key in sorted(strata, reverse=True)]


def _labels(case: Case) -> list[str]:
    """Lists the structures that a case has masks of or, failing those, its twin without bones."""
    return list(case.masks) or (["target"] if case.target else [])


def _divide(groups: list[Group], fold: Fold | None) -> dict[str, str]:
    """Returns splits by id: test for the first groups or the fold's, then val, then train."""
    total = len(groups)
    minimum = 1 if total >= _MIN_GROUPS else 0
    test_size = max(round(_TEST_FRACTION * total), minimum)
    val_size = max(round(_VAL_FRACTION * total), minimum)
    if fold:
        index, folds = fold
        start = total * index // folds
        stop = total * (index + 1) // folds
        groups = groups[start:] + groups[:start]
        test_size = stop - start
        val_size = min(val_size, max(total - test_size - 1, 0))  # One group is left to train on.
    train_size = total - test_size - val_size
    splits = ["test"] * test_size + ["val"] * val_size + ["train"] * train_size
    return {case.id: split for group, split in zip(groups, splits, strict=True) for case in group}


def _patient_leaks(cases: Sequence[Case]) -> list[str]:
    """Returns a message for each patient who is in two splits."""
    faults = []
    for a, b in _pairs_across_splits(cases, [case.person for case in cases]):
        who = "One DICOM PatientID" if a.linked_patient else f"Patient {a.patient} of {a.dataset}"
        faults.append(
            f"{who} has {a.id} in {a.split} and {b.id} in {b.split}. "
            "Give all of a patient's films one split in cases.csv, or two patients two names."
        )
    return faults


def _picture_leaks(cases: Sequence[Case], originals: Mapping[str, str]) -> list[str]:
    """Returns a message for each picture that is in two splits."""
    pictures = [originals.get(case.id, case.id) for case in cases]
    return [
        f"{a.image} ({a.split}) and {b.image} ({b.split}) are the same picture. Remove one."
        for a, b in _pairs_across_splits(cases, pictures)
    ]


def _pairs_across_splits(
    cases: Sequence[Case], keys: Sequence[Hashable]
) -> list[tuple[Case, Case]]:
    """Returns, for each key that is in more than one split, two cases that show it."""
    first_cases: dict[Hashable, Case] = {}
    pairs: dict[Hashable, tuple[Case, Case]] = {}
    for case, key in zip(cases, keys, strict=True):
        first = first_cases.setdefault(key, case)
        if first.split != case.split:
            pairs.setdefault(key, (first, case))
    return list(pairs.values())
