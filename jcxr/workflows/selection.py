"""Which cases of a data set to score."""

from collections.abc import Sequence

from jcxr.data.case import Case
from jcxr.data.folder import refuse
from jcxr.data.splits import split_cases
from jcxr.data.survey import survey
from jcxr.errors import InputError


def select(cases: Sequence[Case], split: str, seed: int, notes: list[str]) -> list[Case]:
    """The cases of `split`, or "all". Data with no splits is split as training with `seed` does."""
    if split == "all":
        return list(cases)
    unsplit = [case for case in cases if case.split is None]
    if unsplit:
        notes.append(
            f"The data has no split column, so it was split by patient from seed {seed}, as in "
            "training. `--split all` scores every film."
        )
    faults: list[str] = []
    # Files that cannot be read are reported if they come to be scored.
    identities = survey([case for case in unsplit if case.image], faults=[])
    chosen = [case for case in split_cases(cases, identities, seed, faults) if case.split == split]
    refuse(faults)
    if not chosen:
        raise InputError(
            f"The data has no {split} films. Choose another --split, or `--split all`."
        )
    return chosen
