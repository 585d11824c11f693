"""Splits by patient, and the search for anything that lies on both sides of one."""

import collections
import dataclasses
import hashlib
from collections.abc import Hashable, Mapping, Sequence

import numpy as np
from scipy.cluster.hierarchy import DisjointSet
from scipy.spatial import KDTree

from jcxr.data.case import Case
from jcxr.data.survey import THUMBNAIL, Identity

Fold = tuple[int, int]  # Its index, from 0, and the number of folds.

_TEST_SHARE, _VAL_SHARE = 0.2, 0.1
_SAME_PICTURE = 0.025  # The distance between thumbnails; see docs/data.md.


def split_cases(
    cases: Sequence[Case],
    identities: Mapping[str, Identity],
    seed: int,
    faults: list[str],
    fold: Fold | None = None,
) -> list[Case]:
    """Gives a split to each case that has none, and adds any leak to `faults`.

    With a `fold`, every case is split anew, and each is a test case in just one of the folds.
    """
    cases = [dataclasses.replace(case, split=None) for case in cases] if fold else cases
    copies = _copies(identities)
    unsplit = collections.defaultdict(list)
    for case in cases:
        if case.split is None:
            unsplit[case.dataset].append(case)
    draws = (_draw(some, copies, seed, fold) for some in unsplit.values())
    drawn = {name: split for draw in draws for name, split in draw.items()}
    result = [dataclasses.replace(case, split=case.split or drawn[case.id]) for case in cases]
    faults += patient_leaks(result)
    faults += [
        f"{a.image} ({a.split}) and {b.image} ({b.split}) are the same picture. Remove one."
        for a, b in _straddlers(result, [copies.get(case.id, case.id) for case in result])
    ]
    return result


def patient_leaks(cases: Sequence[Case]) -> list[str]:
    return [
        f"Patient {a.patient} of {a.dataset} has {a.id} in {a.split} and {b.id} in {b.split}. "
        "Give all of a patient's films one split in cases.csv."
        for a, b in _straddlers(cases, [case.person for case in cases])
    ]


def _straddlers(cases: Sequence[Case], keys: Sequence[Hashable]) -> list[tuple[Case, Case]]:
    """For each key that is in more than one split, two cases that show it."""
    first: dict[Hashable, Case] = {}
    found: dict[Hashable, tuple[Case, Case]] = {}
    for case, key in zip(cases, keys, strict=True):
        if first.setdefault(key, case).split != case.split:
            found.setdefault(key, (first[key], case))
    return list(found.values())


def _draw(
    cases: Sequence[Case], copies: Mapping[str, str], seed: int, fold: Fold | None
) -> dict[str, str]:
    """Ranks patients by a hash, so that adding some to a data set moves few of the others."""
    patients = DisjointSet(case.person for case in cases)
    owners: dict[str, Hashable] = {}
    for case in cases:
        patients.merge(case.person, owners.setdefault(copies.get(case.id, case.id), case.person))

    def rank(group: set[tuple[str, str]]) -> bytes:
        return hashlib.sha256(ascii((seed, min(group)[1])).encode()).digest()

    groups = sorted(patients.subsets(), key=rank)
    least = int(len(groups) >= 3)
    test, val = (max(round(share * len(groups)), least) for share in (_TEST_SHARE, _VAL_SHARE))
    if fold:
        first, last = (len(groups) * end // fold[1] for end in (fold[0], fold[0] + 1))
        groups, test = groups[first:] + groups[:first], last - first
        val = min(val, max(len(groups) - test - 1, 0))
    names = ["test"] * test + ["val"] * val + ["train"] * (len(groups) - test - val)
    splits = {person: name for group, name in zip(groups, names, strict=True) for person in group}
    return {case.id: splits[case.person] for case in cases}


def _copies(identities: Mapping[str, Identity]) -> dict[str, str]:
    """Maps each id to the first id with the same picture, even if resized or compressed again."""
    if not identities:
        return {}
    ids = list(identities)
    thumbnails = np.stack([identity.thumbnail for identity in identities.values()])
    # Block sums scaled like this never lengthen a distance, so the tree misses no pair.
    side = THUMBNAIL // 4
    coarse = (
        thumbnails.reshape(-1, 4, side, 4, side).sum((2, 4), dtype=float).reshape(-1, 16) / side
    )
    tree = KDTree(coarse)
    first: dict[str, str] = {}
    for index, name in enumerate(ids):
        if name not in first:
            near = np.array(tree.query_ball_point(coarse[index], _SAME_PICTURE))
            gaps = np.linalg.norm(thumbnails[near].astype(float) - thumbnails[index], axis=1)
            for other in near[gaps <= _SAME_PICTURE]:
                first.setdefault(ids[other], name)
    return first
