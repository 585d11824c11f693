"""From data set folders to checked, split and cached cases that are ready to train on."""

import dataclasses
from collections.abc import Mapping, Sequence

from jcxr.data.cache import Cache
from jcxr.data.case import Case, SplitRule
from jcxr.data.folder import no_masks
from jcxr.data.splits import split_cases, with_recorded_splits
from jcxr.data.survey import Fingerprint, survey
from jcxr.errors import InputError, refuse_faults, suggest
from jcxr.imaging.kinds import Kinds, lesions_among
from jcxr.imaging.structures import TARGET, Structures, canonical_name, sort_structures
from jcxr.workflows.evaluate import film_records
from jcxr.workflows.evaluate.film_records import FilmRecord


@dataclasses.dataclass(frozen=True)
class Dataset:
    cases: list[Case]
    identities: dict[str, Fingerprint]
    structures: Structures
    cache: Cache

    def split(self, name: str) -> list[Case]:
        """The cases of a split that label anything that the network outputs."""
        wanted = set(self.structures.supervised)
        return [case for case in self.cases if case.split == name and case.labelled & wanted]

    def records(self) -> list[FilmRecord]:
        """Describes every case, for the run folder."""
        return film_records.records_of(self.cases, self.identities, self.structures)


def choose_structures(
    cases: Sequence[Case], names: Sequence[str], learned: Sequence[str], kinds: Kinds
) -> Structures:
    """What the network is to output, from the folders' listing alone.

    Args:
        names: the structures to train, or none for all that the cases label.
        learned: what the starting model outputs, so that a union's label is enough to tune it.
        kinds: those that are declared.
    """
    if any(TARGET in case.masks for case in cases):
        return Structures((TARGET,))
    offered = sort_structures(name for case in cases for name in case.labelled)
    if not offered:
        raise InputError(no_masks(cases[0].dataset))
    structures = Structures.of(map(canonical_name, names) if names else offered)
    for name in structures.names:
        if name not in (*offered, *learned):
            raise InputError(f"The data has no masks of {name}. {suggest(name, offered)}")
    return Structures(structures.names, lesions_among(structures.names, kinds))


def prepare(
    cases: Sequence[Case],
    structures: Structures,
    cache: Cache,
    *,
    rule: SplitRule,
    recorded: Mapping[str, str],
    learned: Sequence[str],
) -> Dataset:
    """Decodes and splits `cases`, and refuses data with any fault.

    Args:
        recorded: by id, the splits of a run that has begun. It draws none anew.
    """
    faults: list[str] = []
    identities = survey(cases, faults, cache.add)
    if recorded:
        cases = with_recorded_splits(cases, recorded, rule)
    else:
        cases = split_cases(cases, identities, rule, faults)
    refuse_faults(faults)
    dataset = Dataset(cases, identities, structures, cache)
    taught = {name for case in dataset.split("train") for name in case.labelled}
    for name in structures.names:
        if not taught or name not in (*taught, *learned):
            raise InputError(
                f"No film of the train split has a mask of {name}. Mark some as train in "
                "cases.csv, or leave it out with --structures."
            )
    return dataset
