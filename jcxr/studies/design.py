"""Turns a study's flags into the arms that it compares and the divisions of its data."""

import dataclasses
import itertools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from jcxr.data.case import Case, SplitRule
from jcxr.data.fingerprints import Fingerprint
from jcxr.data.splits import split_cases
from jcxr.errors import InputError, refuse_faults, refuse_repeats
from jcxr.evaluation.scoring import group_of
from jcxr.workflows.evaluate.scoring import check_columns
from jcxr.workflows.evaluate.selection import of_split

MAX_MEMBERS = 1000


@dataclasses.dataclass(frozen=True)
class Design:
    """Holds the flags of `jcxr study`, which docs/studies.md explains.

    Attributes:
        data: the data set folders.
        configs: the configs to train.
        models: trained models to test as they are.
        vary: texts such as "train.steps=100,200", each a config key and the values to try.
        overrides: config values that every trained arm shares, by key.
        structures: those to train on, if not all.
        init: a model that training starts from.
        folds: the number of cross-validation folds, or 0 for none.
        sites: a column of `cases.csv`. A model is trained on each of its values and tested on all.
        robustness: the disturbances to test under. It is empty for the usual ones, None for none.
        split: the split to score.
        one_at_a_time: whether to vary each key alone, in place of every combination.
    """

    data: Sequence[Path]
    configs: Sequence[str] = ()
    models: Sequence[str] = ()
    vary: Sequence[str] = ()
    overrides: Mapping[str, str] = dataclasses.field(default_factory=dict)
    structures: Sequence[str] = ()
    init: str | None = None
    folds: int = 0
    sites: str = ""
    robustness: Sequence[str] | None = None
    split: str = "test"
    one_at_a_time: bool = False

    def check(self) -> None:
        """Raises InputError if the flags contradict each other, or leave nothing to study."""
        training = {
            "--vary": self.vary,
            "--init": self.init,
            "--structures": self.structures,
            "--config.KEY": self.overrides,
        }
        dividing = {"--folds": self.folds, "--sites": self.sites}
        training_flags = [flag for flag, given in training.items() if given]
        dividing_flags = [flag for flag, given in dividing.items() if given]
        if self.one_at_a_time and not self.vary:
            raise InputError("--one-at-a-time is for the values of --vary. Add some.")
        if not self.configs and not self.models:
            raise InputError("A study needs a --config to train, or a --model to test.")
        if training_flags and not self.configs:
            flag = training_flags[0]
            raise InputError(f"{flag} is for training. Add a --config, or leave it out.")
        if dividing_flags and self.models:
            flag = dividing_flags[0]
            raise InputError(f"{flag} trains anew, so it takes --config and not --model.")
        if self.folds and self.sites:
            raise InputError("--folds and --sites each divide the data. Choose one.")
        if self.folds and self.split != "test":
            raise InputError("--folds tests every film once. Leave out --split.")
        if self.configs and self.split == "all":
            raise InputError("--split all would score films that were trained on. Choose another.")


@dataclasses.dataclass(frozen=True)
class Arm:
    """Describes one thing that a study compares: a config to train, or a trained model.

    Attributes:
        label: its name in the tables.
        baseline: the label of the arm that it is tested against, or "" for the first arm.
        config: the config to train, or "" if it has a `model`.
        overrides: the config's changed values, by key.
        model: the trained model, or "" if it has a `config`.
        init: a model that training starts from.
    """

    label: str
    baseline: str
    config: str = ""
    overrides: Mapping[str, str] = dataclasses.field(default_factory=dict)
    model: str = ""
    init: str | None = None


@dataclasses.dataclass(frozen=True)
class Division:
    """Holds the cases that a model learns from, and those that it is scored on.

    Attributes:
        training: the cases that its training run is given, each with its split.
        scored: the cases to score.
        fold: counts from 1, and is 0 without folds.
        site: where the `training` cases come from, or "" without sites.
    """

    training: Sequence[Case]
    scored: Sequence[Case]
    fold: int = 0
    site: str = ""


def arms(design: Design) -> list[Arm]:
    """Lists a study's arms: every model, then every config with every combination of values.

    With `one_at_a_time`, at most one key of an arm is not at its first value. The config and each
    varied key are factors. An arm's baseline is the arm with its last changed factor set back to
    the first value. If no factor is changed, it is the first model.

    Raises:
        InputError: if anything is given twice, a key has no values, or there are too many arms.
    """
    varied = _parse_vary(design)
    refuse_repeats([*design.models, *design.configs], "as a --model or --config")
    first_model = design.models[0] if design.models else ""
    result = [
        Arm(label=model, baseline="" if model == first_model else first_model, model=model)
        for model in design.models
    ]

    def label_of(choice: Sequence[str]) -> str:
        config, *values = choice
        words = [config]
        for key, value in zip(varied, values, strict=True):
            if not design.one_at_a_time or value != varied[key][0]:
                words.append(f"{key}={value}")
        return " ".join(words)

    factors = [design.configs, *varied.values()]
    choices = _one_at_a_time(factors) if design.one_at_a_time else itertools.product(*factors)
    for choice in choices:
        config, *values = choice
        baseline_choice = _baseline_choice(choice, factors)
        baseline = label_of(baseline_choice) if baseline_choice else first_model
        overrides = {**design.overrides, **dict(zip(varied, values, strict=True))}
        init = overrides.pop("init") if "init" in varied else design.init
        if init == "none":
            init = None
        result.append(Arm(label_of(choice), baseline, config, overrides, init=init))
        check_member_count(len(result) * max(design.folds, 1))
    return result


def check_member_count(count: int) -> None:
    """Raises InputError if a study of `count` members, arms times divisions, is too large."""
    if count > MAX_MEMBERS:
        raise InputError(f"This study has more than {MAX_MEMBERS} members. Vary or divide less.")


def _one_at_a_time(factors: Sequence[Sequence[str]]) -> Iterator[Sequence[str]]:
    """Yields each config with every key's first value, and then with one key changed at a time."""
    configs, *value_lists = factors
    first_values = [values[0] for values in value_lists]
    for config in configs:
        unchanged = [config, *first_values]
        yield unchanged
        for index, values in enumerate(value_lists, 1):
            for value in values[1:]:
                yield _with_value(unchanged, index, value)


def _baseline_choice(choice: Sequence[str], factors: Sequence[Sequence[str]]) -> list[str] | None:
    """Sets the last changed factor back to its first value, or returns None if none is changed."""
    for index in reversed(range(len(factors))):
        first_value = factors[index][0]
        if choice[index] != first_value:
            return _with_value(choice, index, first_value)
    return None


def _with_value(choice: Sequence[str], index: int, value: str) -> list[str]:
    return [*choice[:index], value, *choice[index + 1 :]]


def _parse_vary(design: Design) -> dict[str, list[str]]:
    """Reads the `--vary` flags as the values to try for each config key."""
    varied: dict[str, list[str]] = {}
    fixed_keys = list(design.overrides)
    if design.init:
        fixed_keys.append("init")
    for text in design.vary:
        key, _, listed = text.partition("=")
        key = key.strip().removeprefix("config.")
        values = [value.strip() for value in listed.split(",") if value.strip()]
        if not values:
            raise InputError(f"--vary {text} lists no values. Write --vary {key}=A,B.")
        refuse_repeats([*fixed_keys, *varied, key], "in --vary or as a flag")
        refuse_repeats(values, f"in --vary {key}")
        varied[key] = values
    return varied


def divisions(
    design: Design, cases: Sequence[Case], identities: Mapping[str, Fingerprint], rule: SplitRule
) -> list[Division]:
    """Divides the cases once for each fold, once for each site, or just once.

    All arms share the divisions, so their scores pair up film by film.

    Args:
        design: chooses the folds or sites, and the split to score.
        cases: all the cases of its data.
        identities: each case's fingerprint by id, which keeps copies of a film in one split.
        rule: splits the cases that have no split of their own.

    Raises:
        InputError: if the data cannot be divided so, or leaves nothing to score.
    """

    def assign_splits(fold: tuple[int, int] | None = None) -> list[Case]:
        faults: list[str] = []
        assigned = split_cases(cases, identities, rule, faults, fold)
        refuse_faults(faults)
        return assigned

    if design.folds:
        folds = []
        for index in range(design.folds):
            assigned = assign_splits((index, design.folds))
            folds.append(Division(assigned, _cases_to_score(assigned, design), fold=index + 1))
        return folds
    assigned = assign_splits()
    if not design.sites:
        return [Division(assigned, _cases_to_score(assigned, design))]
    sites = _group_by_site(assigned, design)
    scored = _cases_to_score(assigned, design)
    return [Division(site_cases, scored, site=site) for site, site_cases in sites.items()]


def site_of(case: Case, design: Design) -> str:
    """Returns the site that a case came from, which is its data set unless `--sites` is given.

    Spellings that differ only in case or spacing are one site.
    """
    return " ".join(group_of(case, design.sites or "dataset").casefold().split())


def _cases_to_score(cases: Sequence[Case], design: Design) -> list[Case]:
    if chosen := of_split(cases, design.split, notes=[]):
        return chosen
    advice = "Use fewer --folds." if design.folds else "Choose another --split."
    raise InputError(f"The data has too few patients, or no {design.split} films. {advice}")


def _group_by_site(cases: Sequence[Case], design: Design) -> dict[str, list[Case]]:
    """Groups the cases by site. Each must have one, and there must be at least two."""
    check_columns(cases, [design.sites])
    sites: dict[str, list[Case]] = {}
    for case in cases:
        sites.setdefault(site_of(case, design), []).append(case)
    if "" in sites:
        raise InputError(f"{sites[''][0].id} has no {design.sites}. Fill that column of cases.csv.")
    if len(sites) < 2:
        raise InputError("--sites needs two: give more --data, or name a column of cases.csv.")
    return sites
