"""What a study is made of: arms, which are compared, and ways to divide the data."""

import dataclasses
import itertools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from jcxr.data.case import Case, SplitRule
from jcxr.data.splits import split_cases
from jcxr.data.survey import Fingerprint
from jcxr.errors import InputError, refuse_faults, refuse_repeats
from jcxr.evaluation.scoring import group_of
from jcxr.workflows.evaluate.scoring import check_columns
from jcxr.workflows.evaluate.selection import of_split

MAX_MEMBERS = 1000


@dataclasses.dataclass(frozen=True)
class Design:
    """The flags of `jcxr study`, which docs/studies.md explains."""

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
        training = {"--vary": self.vary, "--init": self.init, "--structures": self.structures}
        training["--config.KEY"] = list(self.overrides)
        dividing = {"--folds": self.folds, "--sites": self.sites}
        if self.one_at_a_time and not self.vary:
            raise InputError("--one-at-a-time is for the values of --vary. Add some.")
        if not self.configs and not self.models:
            raise InputError("A study needs a --config to train, or a --model to test.")
        if not self.configs and (unused := [flag for flag, given in training.items() if given]):
            raise InputError(f"{unused[0]} is for training. Add a --config, or leave it out.")
        if self.models and (used := [flag for flag, given in dividing.items() if given]):
            raise InputError(f"{used[0]} trains anew, so it takes --config and not --model.")
        if self.folds and self.sites:
            raise InputError("--folds and --sites each divide the data. Choose one.")
        if self.folds and self.split != "test":
            raise InputError("--folds tests every film once. Leave out --split.")
        if self.configs and self.split == "all":
            raise InputError("--split all would score films that were trained on. Choose another.")


@dataclasses.dataclass(frozen=True)
class Arm:
    """A config with its values, or else a trained model.

    Attributes:
        baseline: the label of the arm that it is tested against; empty for the first.
    """

    label: str
    baseline: str
    config: str = ""
    overrides: Mapping[str, str] = dataclasses.field(default_factory=dict)
    model: str = ""
    init: str | None = None


@dataclasses.dataclass(frozen=True)
class Division:
    """What a model learns from and is scored on. `fold` counts from 1, and is 0 without folds."""

    training: Sequence[Case]
    scored: Sequence[Case]
    fold: int = 0
    site: str = ""


def arms(design: Design) -> list[Arm]:
    """Every model, then every config with every combination of the varied values.

    With `one_at_a_time`, only those in which all values but one are their key's first. An arm's
    baseline has the first value of the last factor in which the arm has another.
    """
    varied = _varied(design)
    refuse_repeats([*design.models, *design.configs], "as a --model or --config")
    result = [Arm(m, design.models[0] if i else "", model=m) for i, m in enumerate(design.models)]
    factors = [design.configs, *varied.values()]

    def label(spec: str, *values: str) -> str:
        pairs = zip(varied, values, strict=True)
        shown = [f"{k}={v}" for k, v in pairs if not design.one_at_a_time or v != varied[k][0]]
        return " ".join([spec, *shown])

    for spec, *values in (_singly if design.one_at_a_time else itertools.product)(*factors):
        choice, baseline = [spec, *values], "".join(design.models[:1])
        for place, factor in enumerate(factors):
            if choice[place] != factor[0]:
                baseline = label(*choice[:place], factor[0], *choice[place + 1 :])
        overrides = {**design.overrides, **dict(zip(varied, values, strict=True))}
        init = overrides.pop("init") if "init" in varied else design.init
        result.append(
            Arm(label(*choice), baseline, spec, overrides, "", None if init == "none" else init)
        )
        limit_members(len(result) * max(design.folds, 1))
    return result


def limit_members(count: int) -> None:
    if count > MAX_MEMBERS:
        raise InputError(f"This study has more than {MAX_MEMBERS} members. Vary or divide less.")


def _singly(specs: Sequence[str], *factors: Sequence[str]) -> Iterator[tuple[str, ...]]:
    firsts = [factor[0] for factor in factors]
    for spec in specs:
        yield spec, *firsts
        for place, factor in enumerate(factors):
            yield from ((spec, *firsts[:place], v, *firsts[place + 1 :]) for v in factor[1:])


def divisions(
    design: Design, cases: Sequence[Case], identities: Mapping[str, Fingerprint], rule: SplitRule
) -> list[Division]:
    """All arms share these, so their scores pair up film by film."""

    def split(fold: tuple[int, int] | None = None) -> list[Case]:
        faults: list[str] = []
        result = split_cases(cases, identities, rule, faults, fold)
        refuse_faults(faults)
        return result

    def scored(cases: Sequence[Case]) -> list[Case]:
        if chosen := of_split(cases, design.split, notes=[]):
            return chosen
        advice = "Use fewer --folds." if design.folds else "Choose another --split."
        raise InputError(f"The data has too few patients, or no {design.split} films. {advice}")

    if design.folds:
        folds = (split((index, design.folds)) for index in range(design.folds))
        return [Division(some, scored(some), fold) for fold, some in enumerate(folds, 1)]
    cases = split()
    if not design.sites:
        return [Division(cases, scored(cases))]
    check_columns(cases, [design.sites])
    sites: dict[str, list[Case]] = {}
    for case in cases:
        sites.setdefault(site_of(case, design), []).append(case)
    if "" in sites:
        raise InputError(f"{sites[''][0].id} has no {design.sites}. Fill that column of cases.csv.")
    if len(sites) < 2:
        raise InputError("--sites needs two: give more --data, or name a column of cases.csv.")
    return [Division(some, scored(cases), site=site) for site, some in sites.items()]


def site_of(case: Case, design: Design) -> str:
    """Spellings that differ only in case or spacing are one site."""
    return " ".join(group_of(case, design.sites or "dataset").casefold().split())


def _varied(design: Design) -> dict[str, list[str]]:
    varied: dict[str, list[str]] = {}
    fixed = [*design.overrides, *(["init"] if design.init else [])]
    for text in design.vary:
        key, _, listed = text.partition("=")
        key = key.strip().removeprefix("config.")
        if not (values := [value.strip() for value in listed.split(",") if value.strip()]):
            raise InputError(f"--vary {text} lists no values. Write --vary {key}=A,B.")
        refuse_repeats([*fixed, *varied, key], "in --vary or as a flag")
        refuse_repeats(values, f"in --vary {key}")
        varied[key] = values
    return varied
