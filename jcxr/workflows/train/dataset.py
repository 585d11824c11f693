"""Turns listed cases into a checked, split and cached data set that is ready to train on."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from jcxr.data.cache import Cache
from jcxr.data.case import SPLITS, Case, SplitRule
from jcxr.data.examples import Example, make_example, make_pair_example
from jcxr.data.fingerprints import Fingerprint, fingerprint_cases
from jcxr.data.folder import no_masks_message
from jcxr.data.splits import split_cases, with_recorded_splits
from jcxr.errors import InputError, refuse_faults, suggest
from jcxr.imaging.kinds import Kinds, lesions_among
from jcxr.imaging.structures import Structures, canonical_name, sort_structures
from jcxr.inference.context import FilmContext
from jcxr.inference.preprocessor import NetworkInput, Preprocessor
from jcxr.io.film import Film
from jcxr.workflows.evaluate.film_records import FilmRecord, is_labelled_for, records_of


@dataclasses.dataclass(frozen=True)
class Dataset:
    """Holds the cases of a run, each with its split.

    Attributes:
        fingerprints: of each case, by id.
        structures: what the network outputs. Bone suppression has none.
        cache: gives each case as an example at the network's size.
    """

    cases: list[Case]
    fingerprints: dict[str, Fingerprint]
    structures: Structures
    cache: Cache

    def split(self, name: str) -> list[Case]:
        """Returns the cases of a split that label anything that the network outputs."""
        cases = [case for case in self.cases if case.split == name]
        return [case for case in cases if is_labelled_for(case, self.structures)]

    def records(self) -> list[FilmRecord]:
        """Describes every case, for the run folder."""
        return records_of(self.cases, self.fingerprints, self.structures)

    def describe(self) -> str:
        """Says in a sentence what is learned, and from how many films."""
        counts = {split: len(self.split(split)) for split in SPLITS}
        films = ", ".join(f"{count} {split}" for split, count in counts.items())
        unused = len(self.cases) - sum(counts.values())
        label = "such mask" if self.structures.names else "target"
        rest = f" ({unused} more have no {label})" if unused else ""
        return f"{', '.join(self.structures.names) or 'Bone suppression'}: {films} films{rest}."


def choose_structures(
    cases: Sequence[Case], names: Sequence[str], pretrained: Sequence[str], kinds: Kinds
) -> Structures:
    """Decides what the network is to output, from the folders' listing alone.

    Args:
        names: the structures to train, or none for all that the cases label.
        pretrained: what the starting model outputs, so that a union's label is enough to tune it.
        kinds: those that are declared.
    """
    labelled = sort_structures(name for case in cases for name in case.labelled)
    if not labelled:
        raise InputError(no_masks_message(cases[0].dataset))
    structures = Structures.of(map(canonical_name, names) if names else labelled)
    for name in structures.names:
        if name not in (*labelled, *pretrained):
            raise InputError(f"The data has no masks of {name}. {suggest(name, labelled)}")
    return Structures(structures.names, lesions_among(structures.names, kinds))


def require_targets(cases: Sequence[Case]) -> None:
    """Refuses data in which no film has a twin without bones."""
    if not any(case.target for case in cases):
        folder = Path(cases[0].dataset, "targets")
        raise InputError(f"There are no films without bones. Put them in {folder}/<id>.png.")


def example_maker(
    preprocessor: Preprocessor, structures: Structures
) -> Callable[[Case], tuple[Fingerprint, Example]]:
    """Returns the function that decodes a case and preprocesses it as prediction will."""

    def preprocess(film: Film) -> NetworkInput:
        return preprocessor(FilmContext(film))

    if not structures.names:
        return lambda case: make_pair_example(case, preprocess)
    return lambda case: make_example(case, preprocess, structures)


def prepare(
    cases: Sequence[Case],
    structures: Structures,
    cache: Cache,
    *,
    rule: SplitRule,
    recorded_splits: Mapping[str, str],
    pretrained: Sequence[str],
) -> Dataset:
    """Decodes `cases` into the cache, and splits them.

    Args:
        recorded_splits: by id, those of a run that has begun. It draws none anew.
        pretrained: what the starting model outputs, which needs no training masks.

    Raises:
        InputError: if the data has any fault, or the train split lacks a structure.
    """
    faults: list[str] = []
    fingerprints = fingerprint_cases(cases, faults, cache.add)
    if recorded_splits:
        cases = with_recorded_splits(cases, recorded_splits, rule)
    else:
        cases = split_cases(cases, fingerprints, rule, faults)
    refuse_faults(faults)

    dataset = Dataset(cases, fingerprints, structures, cache)
    train = dataset.split("train")
    if not train and not structures.names:
        raise InputError(
            "No film of the train split has a target. Mark some as train in cases.csv."
        )
    labelled = {name for case in train for name in case.labelled}
    for name in structures.names:
        if not train or name not in (*labelled, *pretrained):
            raise InputError(
                f"No film of the train split has a mask of {name}. Mark some as train in "
                "cases.csv, or leave it out with --structures."
            )
    return dataset
