"""Which cases of a data set to score."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from jcxr import cluster
from jcxr.data.case import Case
from jcxr.data.folder import refuse
from jcxr.data.splits import split_cases
from jcxr.data.survey import survey
from jcxr.errors import InputError
from jcxr.inference.locations import NAME_IN_RUN, UNSUPERVISED, locate
from jcxr.io.files import digest_of
from jcxr.workflows.run_folder import recorded_cases

# The "split" and the "film" digest of films, by names that end as their ids do.
Films = dict[str, dict[str, str]]


def require_same_cases(cases: Sequence[Case]) -> None:
    """Processes that listed different films would share them out wrongly."""
    cluster.require_same("data", digest_of([(c.id, c.split, [*c.masks]) for c in cases]))


def select(cases: Sequence[Case], split: str, seed: int, notes: list[str]) -> list[Case]:
    """The cases of `split`, or "all"."""
    if split == "all":
        return list(cases)
    if not (chosen := [case for case in divided(cases, seed, notes) if case.split == split]):
        raise InputError(
            f"The data has no {split} films. Choose another --split, or `--split all`."
        )
    return chosen


def divided(cases: Sequence[Case], seed: int, notes: list[str]) -> list[Case]:
    """Data with no splits is split as training with `seed` does."""
    unsplit = [case for case in cases if case.split is None]
    if unsplit:
        notes.append(
            f"The data has no split column, so it was split by patient from seed {seed}, as in "
            "training. `--split all` scores every film."
        )
    faults: list[str] = []
    # Files that cannot be read are reported if they come to be scored.
    identities = survey([case for case in unsplit if case.image], faults=[])
    cases = split_cases(cases, identities, seed, faults)
    refuse(faults)
    return cases


def shared_seed(seeds: Mapping[str, int], cases: Sequence[Case]) -> int:
    """The first model's. The others must have had the same, or they may know its test films."""
    first, seed = next(iter(seeds.items()))
    for name, own in seeds.items():
        if own != seed and any(case.split is None for case in cases):
            raise InputError(
                f"{first} and {name} drew their splits from different seeds, so they share no "
                "test films. Give data with a split column in cases.csv."
            )
    return seed


def unseen(model: str | Path, cases: Sequence[Case], notes: list[str]) -> list[Case]:
    """Test `cases`, less any that the folder `model` learned from, as a fold's model has."""
    return without(learned_from([model]), cases, str(model), notes)


def learned_from(models: Sequence[str | Path]) -> Films:
    """A model file alone has no record of its films."""
    paths = [locate(model) for model in models if model not in UNSUPERVISED]
    folders = [path.parent for path in paths if path.name == NAME_IN_RUN]
    return {
        f"{number}/{name}": {"split": row["split"], "film": row["film"]}
        for number, folder in enumerate(folders)
        for name, row in recorded_cases(folder).items()
        if row["split"] != "test"
    }


def without(films: Films, cases: Sequence[Case], learner: str, notes: list[str]) -> list[Case]:
    if len(known := among(films, cases)) == len(cases):
        raise InputError(
            f"{learner} learned from all these test films. To score them, use --split all."
        )
    if known:
        notes.append(f"{len(known)} test films are left out, since {learner} learned from them.")
    return [case for case in cases if case.id not in known]


def among(films: Films, cases: Sequence[Case]) -> set[str]:
    """The ids of the `cases` in `films`. Only one whose name matches is decoded to be compared."""
    names, digests = {Path(name).name for name in films}, {row["film"] for row in films.values()}
    identities = survey([case for case in cases if Path(case.id).name in names], faults=[])
    return {name for name, identity in identities.items() if identity.film in digests}
