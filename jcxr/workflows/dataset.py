"""From data set folders to checked, split and cached cases that are ready to train on."""

import dataclasses
from collections.abc import Sequence

from jcxr.data.cache import Cache
from jcxr.data.case import Case
from jcxr.data.folder import no_masks, refuse
from jcxr.data.splits import split_cases
from jcxr.data.survey import Identity, survey
from jcxr.errors import InputError, suggest
from jcxr.imaging.structures import TARGET, Structures, canonical, in_order


@dataclasses.dataclass(frozen=True)
class Dataset:
    cases: list[Case]
    identities: dict[str, Identity]
    structures: Structures
    cache: Cache

    def split(self, name: str) -> list[Case]:
        """The cases of a split that label anything that the network outputs."""
        wanted = set(self.structures.supervised)
        return [case for case in self.cases if case.split == name and case.labelled & wanted]


def choose_structures(
    cases: Sequence[Case], names: Sequence[str], learned: Sequence[str]
) -> Structures:
    """What the network is to output, from the folders' listing alone.

    Args:
        names: the structures to train, or none for all that the cases label.
        learned: what the starting model outputs, so that a union's label is enough to tune it.
    """
    if any(TARGET in case.masks for case in cases):
        return Structures((TARGET,))
    offered = in_order(name for case in cases for name in case.labelled)
    if not offered:
        raise InputError(no_masks(cases[0].dataset))
    structures = Structures.of(map(canonical, names) if names else offered)
    for name in structures.names:
        if name not in (*offered, *learned):
            raise InputError(f"The data has no masks of {name}. {suggest(name, offered)}")
    return structures


def prepare(
    cases: Sequence[Case],
    structures: Structures,
    cache: Cache,
    *,
    seed: int,
    learned: Sequence[str],
) -> Dataset:
    """Decodes and splits `cases`, and refuses data with any fault."""
    faults: list[str] = []
    identities = survey(cases, faults, cache.add)
    cases = split_cases(cases, identities, seed, faults)
    refuse(faults)
    dataset = Dataset(cases, identities, structures, cache)
    taught = {name for case in dataset.split("train") for name in case.labelled}
    for name in structures.names:
        if not taught or name not in (*taught, *learned):
            raise InputError(
                f"No film of the train split has a mask of {name}. Mark some as train in "
                "cases.csv, or leave it out with --structures."
            )
    return dataset
