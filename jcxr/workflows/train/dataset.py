"""Turns listed cases into a checked, split and cached data set that is ready to train on."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from jcxr.data.cache import Cache
from jcxr.data.case import SPLITS, Case, SplitRule
from jcxr.data.examples import Example, make_example, make_pair_example
from jcxr.data.film_checks import (
    FRONTAL,
    PICTURE,
    has_checks,
    one_hot,
    picture_kind,
    without_checks,
)
from jcxr.data.film_labels import Head, has_labels, targets_of
from jcxr.data.fingerprints import Fingerprint, fingerprint_cases
from jcxr.data.splits import split_cases, with_recorded_splits
from jcxr.errors import InputError, refuse_faults, suggest
from jcxr.imaging.kinds import Kinds, lesions_among
from jcxr.imaging.structures import Structures, canonical_name, names_with_unions, sort_structures
from jcxr.inference.context import FilmContext
from jcxr.inference.preprocessor import NetworkInput, Preprocessor
from jcxr.io.film import Film
from jcxr.models.network import Network
from jcxr.workflows.evaluate.film_records import FilmRecord, records_of


@dataclasses.dataclass(frozen=True)
class Dataset:
    """Holds the cases of a run, each with its split.

    Attributes:
        fingerprints: of each case, by id.
        structures: what the network outputs. Bone suppression has none.
        heads: the columns of `cases.csv` that it predicts.
        cache: gives each case as an example at the network's size.
        taught: by id, for each case that a teacher has been run on and that has any mask now, the
            cache that gives it with the teacher's masks.
    """

    cases: list[Case]
    fingerprints: dict[str, Fingerprint]
    structures: Structures
    heads: tuple[Head, ...]
    cache: Cache
    taught: Mapping[str, Cache] = dataclasses.field(default_factory=dict)

    def fetch(self, case: Case) -> Example:
        """Returns a case's example, with any teacher's masks and any film-level labels."""
        example = self.taught.get(case.id, self.cache).get(case)
        labels = targets_of(case, self.heads)
        if has_checks(self.heads):
            labels[PICTURE.column] = one_hot(PICTURE, picture_kind(case))
        return example._replace(labels=labels)

    def with_masks(self, split: str) -> list[Case]:
        """Returns the cases of a split that have a mask of any output or, if none, a target."""
        return [case for case in self.cases if case.split == split and self._has_masks(case)]

    def with_labels_alone(self, split: str) -> list[Case]:
        """Returns the other cases of a split that have a value for any of the heads."""
        others = [case for case in self.cases if case.split == split and not self._has_masks(case)]
        return [case for case in others if has_labels(case, self.heads)]

    def scorable(self, split: str) -> list[Case]:
        """Returns the cases of a split that have masks or film-level labels of their own."""
        return self.with_masks(split) + self.with_labels_alone(split)

    @functools.cached_property
    def without_masks(self) -> list[Case]:
        """Returns the `train` cases that have no mask of any output, and may be learned from.

        An archive without masks is often a folder of its own from the same hospital. So a patient
        who is named like a `val` or `test` patient of any folder is taken to be that patient.
        """
        held_out = [case for case in self.cases if case.split != "train" and case.patient_is_named]
        names = {case.patient.casefold() for case in held_out}
        return [
            case
            for case in self.cases
            if case.split == "train"
            and not self._has_masks(case)
            and not (case.patient_is_named and case.patient.casefold() in names)
        ]

    def teachable(self, *, complete: bool = False) -> list[Case]:
        """Returns the training cases that lack a mask of any output, or with `complete` all."""
        cases = self.with_masks("train") + self.without_masks
        cases = [case for case in cases if picture_kind(case) == FRONTAL]
        return [c for c in cases if complete or not c.labelled.issuperset(self.structures.names)]

    def unmasked_training(self) -> list[Case]:
        """Returns those `without_masks` that have a teacher's masks or a film-level label."""

        def teaches(case: Case) -> bool:
            is_counterexample = has_checks(self.heads) and picture_kind(case) != FRONTAL
            return case.id in self.taught or has_labels(case, self.heads) or is_counterexample

        return list(filter(teaches, self.without_masks))

    def records(self, *, with_teacher: bool) -> list[FilmRecord]:
        """Describes every case, for the run folder."""
        unmasked = self.without_masks if with_teacher else self.unmasked_training()
        learned = {case.id for case in self.with_masks("train") + self.scorable("val") + unmasked}
        return records_of(self.cases, self.fingerprints, self.heads, learned)

    def describe(self) -> str:
        """Says in a few sentences what is learned, and from how many films."""
        counts = {split: len(self.with_masks(split)) for split in SPLITS}
        films = ", ".join(f"{count} {split}" for split, count in counts.items())
        others = len(self.cases) - sum(counts.values())
        label = "such mask" if self.structures.names else "target"
        used = len(self.unmasked_training())
        ending = f", and it learns from {used} of them" if used else ""
        rest = f" ({others} more have no {label}{ending})" if others else ""
        outputs = ", ".join(self.structures.names) or "Bone suppression"
        sentences = [f"{outputs}: {films} films{rest}."]
        for head in without_checks(self.heads):
            how_many = "any" if head.multilabel else "one"
            sentences.append(f"{head.column} is {how_many} of {', '.join(head.classes)}.")
        if has_checks(self.heads):
            sentences.append("It learns the film checks too.")
        return " ".join(sentences)

    def _has_masks(self, case: Case) -> bool:
        if not self.structures.names:
            return case.target is not None
        return not case.labelled.isdisjoint(self.structures.supervised)


def choose_structures(
    cases: Sequence[Case],
    names: Sequence[str],
    pretrained: Sequence[str],
    taught: Sequence[str],
    kinds: Kinds,
) -> Structures:
    """Decides what the network is to output, from the folders' listing alone.

    Args:
        names: the structures to train, or none for all that the cases label or are `taught`.
        pretrained: what the starting model outputs, so that a union's label is enough to tune it.
        taught: what the teacher outputs, if there is one.
        kinds: those that are declared.
    """
    own = {name for case in cases for name in case.labelled}
    labelled = sort_structures(own | names_with_unions(taught))
    if not labelled:
        raise InputError(
            f"{cases[0].dataset} has no masks. Put them in masks/<structure>/<id>.png, or name a "
            "model that draws them, as in --config.teacher.model=default."
        )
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
    network: Network,
    cache: Cache,
    *,
    rule: SplitRule,
    recorded_splits: Mapping[str, str],
    pretrained: Sequence[str],
    taught: Sequence[str],
) -> Dataset:
    """Decodes `cases` into the cache, and splits them.

    Args:
        recorded_splits: by id, those of a run that has begun. It draws none anew.
        pretrained: what the starting model outputs, which needs no training masks.
        taught: what the teacher outputs, which needs none either.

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

    structures = network.structures
    dataset = Dataset(cases, fingerprints, structures, network.heads, cache)
    train = dataset.with_masks("train")
    if not train and not structures.names:
        raise InputError(
            "No film of the train split has a target. Mark some as train in cases.csv."
        )
    labelled = {name for case in train for name in case.labelled} | names_with_unions(taught)
    for name in structures.names:
        if not (train or taught) or name not in (*labelled, *pretrained):
            raise InputError(
                f"No film of the train split has a mask of {name}. Mark some as train in "
                "cases.csv, or leave it out with --structures."
            )
    return dataset
