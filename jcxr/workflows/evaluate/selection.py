"""Chooses which cases of a data set to score.

Functions that take `notes` add to that list whatever a reader of the scores should know.
"""

import dataclasses
from collections.abc import Mapping, Sequence

from jcxr.data.case import Case, SplitRule
from jcxr.data.fingerprints import Fingerprint, fingerprint_cases
from jcxr.data.splits import is_drawn, split_cases
from jcxr.errors import InputError, refuse_faults
from jcxr.io.files import digest_of
from jcxr.model_files.locations import Location, is_bundled
from jcxr.model_files.reading import file_digest
from jcxr.runtime import cluster
from jcxr.workflows.evaluate import film_records
from jcxr.workflows.evaluate.film_records import FilmRecord


def require_same_cases(cases: Sequence[Case]) -> None:
    """Refuses processes that listed different films, and would share them out wrongly."""
    listing = [(case.id, case.split, list(case.masks), bool(case.target)) for case in cases]
    cluster.require_same("data", digest_of(listing))


def with_splits(
    cases: Sequence[Case], rule: SplitRule, notes: list[str], model: Location | None = None
) -> list[Case]:
    """Gives each case without a split the one that training with `rule` draws.

    A film that the run folder `model` has recorded keeps its split, though the data has grown.
    """
    unsplit = [case for case in cases if is_drawn(case, rule)]
    if unsplit:
        notes.append(
            f"The data has no split column, so it was split by patient from seed {rule.seed}, as "
            "in training. `--split all` scores every film."
        )
    faults: list[str] = []
    # Files that cannot be read are reported if they come to be scored.
    fingerprints = fingerprint_cases([case for case in unsplit if case.image], faults=[])
    cases = split_cases(cases, fingerprints, rule, faults)
    refuse_faults(faults)
    folder = film_records.folder_of(model) if model and unsplit else None
    recorded = {r.film: r.split for r in film_records.read_records(folder)} if folder else {}
    kept = {name: recorded.get(fingerprint.film) for name, fingerprint in fingerprints.items()}
    return [dataclasses.replace(case, split=kept.get(case.id) or case.split) for case in cases]


def select(
    cases: Sequence[Case],
    split: str,
    rule: SplitRule,
    notes: list[str],
    model: Location | None = None,
) -> list[Case]:
    """Picks the cases of `split`, or "all". See `with_splits` for data that has no splits."""
    if split == "all":
        return list(cases)
    if not (chosen := of_split(with_splits(cases, rule, notes, model), split, notes)):
        raise InputError(
            f"The data has no {split} films. Choose another --split, or `--split all`."
        )
    return chosen


def of_split(cases: Sequence[Case], split: str, notes: list[str]) -> list[Case]:
    """Picks the cases of `split`. A test case's patient is in no other split.

    That can fail to hold only for a split that was recorded, or drawn by version 1 of `SplitRule`.
    """
    chosen = [case for case in cases if split in (case.split, "all")]
    if split != "test":
        return chosen
    others = {case.person for case in cases if case.split != "test"}
    apart = [case for case in chosen if case.person not in others]
    if left_out := len(chosen) - len(apart):
        notes.append(f"{left_out} test films are left out: their patients are in train or val too.")
    return apart


def rule_of(model: Location, own: SplitRule) -> SplitRule:
    """Returns the rule that finds a model's test films. A bundled one never drew any."""
    return SplitRule(own.seed) if is_bundled(model) else own


def require_shared_split(
    rules: Mapping[str, SplitRule], shared: SplitRule, cases: Sequence[Case]
) -> None:
    """Refuses models, given by name with their rules, that may know the test films of `shared`."""

    def draw(rule: SplitRule) -> list[str | None]:
        return [case.split for case in split_cases(cases, {}, rule, faults=[])]

    for name, own in rules.items():
        # What a run folder learned is known, and is left out.
        is_safe = own.seed == shared.seed and (is_bundled(name) or film_records.folder_of(name))
        if own != shared and not is_safe and draw(own) != draw(shared):
            cause = "different seeds" if own.seed != shared.seed else "different versions of jcxr"
            raise InputError(
                f"{name} and the rest drew their splits from {cause}, so they share no test films. "
                "Give data with a split column in cases.csv."
            )


def unseen(
    records: Sequence[FilmRecord],
    cases: Sequence[Case],
    data: Sequence[Case],
    learner: str,
    notes: list[str],
    fingerprints: Mapping[str, Fingerprint] | None = None,
) -> list[Case]:
    """Leaves out the test `cases` that `learner` knows. See `film_records.find_learned`."""
    known, namesakes = film_records.find_learned(records, cases, data, fingerprints)
    if known:
        notes.append(
            f"{len(known)} test films are left out, since {learner} learned from them or from "
            "their patients."
        )
    if namesakes:
        notes.append(
            f"{len(namesakes)} test films have patients named like some that {learner} learned "
            "from in another data set. They are scored, since a name holds within its folder."
        )
    return [case for case in cases if case.id not in known]


def require_unseen(
    models: Sequence[Location],
    cases: Sequence[Case],
    data: Sequence[Case],
    notes: list[str],
    fingerprints: Mapping[str, Fingerprint] | None = None,
) -> list[Case]:
    """Leaves out the test `cases` that any of `models` knows, and refuses to leave none."""
    learner = " or ".join(map(str, models))
    notes += unrecorded_notes(models)
    left = unseen(film_records.history(models), cases, data, learner, notes, fingerprints)
    if not left:
        raise InputError(
            f"{learner} learned from all these test films, or from their patients. To score them, "
            "use --split all."
        )
    return left


def unrecorded_notes(models: Sequence[Location]) -> list[str]:
    """Returns a note for each of `models` that is a user's model file with no run folder."""
    return [
        f"{model} has no record of the films that it learned from, as its run folder has."
        for model in models
        if not is_bundled(model) and not film_records.folder_of(model)
    ]


def accepted_truth_notes(model: Location, cases: Sequence[Case]) -> list[str]:
    """Returns a note if the truth of any of `cases` is `model`'s own output, which was accepted."""
    sources = [case.columns.get("accepted_from") for case in cases if case.masks]
    if not any(sources) or not (count := sources.count(file_digest(model))):
        return []
    return [
        f"On {count} of {len(sources)} films, some of the truth is the output of {model} that a "
        "person accepted. That favours it over any other model."
    ]
