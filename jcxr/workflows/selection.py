"""Which cases of a data set to score."""

from collections.abc import Sequence
from pathlib import Path

from jcxr.data.case import Case
from jcxr.data.folder import refuse
from jcxr.data.splits import split_cases
from jcxr.data.survey import survey
from jcxr.errors import InputError
from jcxr.inference.locations import NAME_IN_RUN, locate
from jcxr.workflows.run_folder import recorded_cases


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


def unseen(model: str | Path, cases: Sequence[Case], notes: list[str]) -> list[Case]:
    """Test `cases`, less any that the run folder `model` learned from, as a fold's model has.

    Only a film whose name matches one of the run's is decoded to be compared.
    """
    path = locate(model)
    recorded = recorded_cases(path.parent) if path.name == NAME_IN_RUN else {}
    seen = {Path(name).name for name, row in recorded.items() if row["split"] != "test"}
    films = {row["film"] for row in recorded.values() if row["split"] != "test"}
    identities = survey([case for case in cases if Path(case.id).name in seen], faults=[])
    known = {name for name, identity in identities.items() if identity.film in films}
    if len(known) == len(cases):
        raise InputError(
            f"{model} learned from all these test films. To score them, use --split all."
        )
    if known:
        notes.append(f"{len(known)} test films are left out, since {model} learned from them.")
    return [case for case in cases if case.id not in known]
