"""Splits by patient, and the search for anything that lies on both sides of one."""

import collections
import dataclasses
import hashlib
from collections.abc import Hashable, Mapping, Sequence

from scipy.cluster.hierarchy import DisjointSet

from jcxr.data.case import Case, SplitRule
from jcxr.data.cases_table import NO_VALUE
from jcxr.data.copies import find_copies
from jcxr.data.survey import Fingerprint

Fold = tuple[int, int]  # Its index, from 0, and the number of folds.
Group = list[Case]  # Films that no split may part: a patient's, with any copies of them.

_TEST_SHARE, _VAL_SHARE = 0.2, 0.1
_FEWEST_GROUPS = 3  # One for each split.


def split_cases(
    cases: Sequence[Case],
    identities: Mapping[str, Fingerprint],
    rule: SplitRule,
    faults: list[str],
    fold: Fold | None = None,
) -> list[Case]:
    """Gives a split to each case that has none, and adds any leak to `faults`.

    With a `fold`, every case is split anew, and each is a test case in just one of the folds.
    """
    known = [_as_in_version_1(case) for case in cases] if rule.version == 1 else cases
    known = [dataclasses.replace(case, split=None) for case in known] if fold else known
    copies = find_copies({name: identity.thumbnail for name, identity in identities.items()})
    splits: dict[str, str] = {}
    unsplit = collections.defaultdict(list)
    for group in _groups(known, copies):
        if given := [case.split for case in group if case.split]:
            splits |= {case.id: case.split or given[0] for case in group}
        else:
            unsplit[group[0].dataset].append(group)
    for groups in unsplit.values():
        groups.sort(key=lambda group: _rank(group, rule.seed))
        drawn = 0
        for stratum in _strata(groups) if rule.version > 1 else [groups]:
            # Each stratum starts at another fold, so that no fold gets all the remainders.
            splits |= _draw(stratum, fold and ((fold[0] + drawn) % fold[1], fold[1]))
            drawn += len(stratum)

    known = [dataclasses.replace(case, split=splits[case.id]) for case in known]
    faults += _patient_leaks(known)
    faults += [
        f"{a.image} ({a.split}) and {b.image} ({b.split}) are the same picture. Remove one."
        for a, b in _straddlers(known, [copies.get(case.id, case.id) for case in known])
    ]
    return [dataclasses.replace(case, split=splits[case.id], split_column="") for case in cases]


def with_recorded_splits(
    cases: Sequence[Case], recorded: Mapping[str, str], rule: SplitRule
) -> list[Case]:
    """Gives each case whose split `rule` would draw the one that is `recorded` for its id."""
    return [
        dataclasses.replace(case, split=recorded.get(case.id, "train"))
        if is_drawn(case, rule)
        else case
        for case in cases
    ]


def is_drawn(case: Case, rule: SplitRule) -> bool:
    """Whether `rule` finds no split for `case` in its table."""
    return not (_as_in_version_1(case) if rule.version == 1 else case).split


def _as_in_version_1(case: Case) -> Case:
    """Returns `case` with the patient and the split that version 1 of `SplitRule` saw."""
    name = case.columns.get("patient", "")
    return dataclasses.replace(
        case,
        patient=case.id.removeprefix(case.prefix) if name.lower() in NO_VALUE else name,
        linked_patient="",
        split=case.split if case.split_column in ("", "split") else None,
    )


def _groups(cases: Sequence[Case], copies: Mapping[str, str]) -> list[Group]:
    people = DisjointSet(case.person for case in cases)
    owners: dict[str, Hashable] = {}
    for case in cases:
        people.merge(case.person, owners.setdefault(copies.get(case.id, case.id), case.person))
    groups = collections.defaultdict(list)
    for case in cases:
        groups[people[case.person]].append(case)
    return list(groups.values())


def _rank(group: Group, seed: int) -> bytes:
    """Ranks patients by a hash, so that adding some to a data set moves few of the others."""
    _, name = min(case.person for case in group)
    return hashlib.sha256(ascii((seed, name)).encode()).digest()


def _strata(groups: Sequence[Group]) -> list[list[Group]]:
    """Sorts groups by the structures that they label. Those of rare combinations go together."""
    labels = [frozenset(name for case in group for name in case.masks) for group in groups]
    counts = collections.Counter(labels)
    strata = collections.defaultdict(list)
    for group, names in zip(groups, labels, strict=True):
        is_rare = bool(names) and counts[names] < _FEWEST_GROUPS
        strata[("",) if is_rare else tuple(sorted(names))].append(group)
    return [strata[names] for names in sorted(strata, reverse=True)]


def _draw(groups: list[Group], fold: Fold | None) -> dict[str, str]:
    """Returns splits by id: the first groups, or those of the fold, test, and the next validate."""
    least = int(len(groups) >= _FEWEST_GROUPS)
    test, val = (max(round(share * len(groups)), least) for share in (_TEST_SHARE, _VAL_SHARE))
    if fold:
        first, last = (len(groups) * end // fold[1] for end in (fold[0], fold[0] + 1))
        groups, test = groups[first:] + groups[:first], last - first
        val = min(val, max(len(groups) - test - 1, 0))
    names = ["test"] * test + ["val"] * val + ["train"] * (len(groups) - test - val)
    return {case.id: name for group, name in zip(groups, names, strict=True) for case in group}


def _patient_leaks(cases: Sequence[Case]) -> list[str]:
    faults = []
    for a, b in _straddlers(cases, [case.person for case in cases]):
        who = "One DICOM PatientID" if a.linked_patient else f"Patient {a.patient} of {a.dataset}"
        faults.append(
            f"{who} has {a.id} in {a.split} and {b.id} in {b.split}. "
            "Give all of a patient's films one split in cases.csv, or two patients two names."
        )
    return faults


def _straddlers(cases: Sequence[Case], keys: Sequence[Hashable]) -> list[tuple[Case, Case]]:
    """Returns, for each key that is in more than one split, two cases that show it."""
    first: dict[Hashable, Case] = {}
    found: dict[Hashable, tuple[Case, Case]] = {}
    for case, key in zip(cases, keys, strict=True):
        if first.setdefault(key, case).split != case.split:
            found.setdefault(key, (first[key], case))
    return list(found.values())
