"""Find every fault in data sets, before any training."""

import collections
from collections.abc import Sequence
from pathlib import Path

from jcxr.data.case import SPLITS, Case, SplitRule
from jcxr.data.examples import read_target
from jcxr.data.folder import declared_kinds, list_datasets, no_masks
from jcxr.data.patients import patient_notes
from jcxr.data.splits import split_cases
from jcxr.data.survey import survey
from jcxr.errors import InputError
from jcxr.imaging.kinds import describe_kinds, lesions_among
from jcxr.imaging.structures import sort_structures
from jcxr.io.reader import read
from jcxr.reporting.text import columns
from jcxr.runtime.parallel import map_films
from jcxr.workflows.outcome import Outcome


def check(folders: Sequence[Path], seed: int = 0) -> Outcome:
    faults: list[str] = []
    cases = list_datasets(folders, faults)
    drawn = any(case.split is None for case in cases)
    cases = split_cases(cases, survey(cases, faults), SplitRule(seed), faults)
    if not faults:
        for fault in map_films(_target_fault, [case for case in cases if case.target], "Reading"):
            faults += [fault] if fault else []
    names = sort_structures(name for case in cases for name in case.masks)
    if not names and not any(case.target for case in cases):
        faults.append(no_masks(folders[0]))
    counted = {
        "films": cases,
        "patients": list({case.person: case for case in cases}.values()),
        "reference CTRs": [case for case in cases if case.ctr],
        **{f"{name} masks": [case for case in cases if name in case.masks] for name in names},
    }
    if pairs := [case for case in cases if case.target]:
        counted["targets"] = pairs
    rows = [["", *SPLITS]]
    for label, some in counted.items():
        counts = collections.Counter(case.split for case in some)
        rows.append([label, *(str(counts[split]) for split in SPLITS)])
    kinds = declared_kinds(cases)
    described = describe_kinds(names, lesions_among(names, kinds), kinds)
    lines = [columns(rows), *filter(None, [described]), *patient_notes(cases)]
    if drawn and not faults:
        lines.append(f"With no split column, patients are split from the seed ({seed}).")
    lines.append(f"Faults: {len(faults)}." if faults else "No faults.")
    return Outcome("\n".join(lines), faults)


def _target_fault(case: Case) -> str:
    try:
        read_target(case, read(str(case.image)))
    except InputError as error:
        return str(error)
    return ""
