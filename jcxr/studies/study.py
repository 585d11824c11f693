"""Runs a study's members, or one of them, and reports once all are done."""

import dataclasses
import functools
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax

from jcxr.data.case import SplitRule
from jcxr.data.fingerprints import fingerprint_cases
from jcxr.data.folder import load_datasets
from jcxr.data.patients import patient_notes
from jcxr.errors import InputError, JcxrError, refuse_faults
from jcxr.io.files import digest_of
from jcxr.io.formats import STUDY
from jcxr.io.output_folder import OutputFolder
from jcxr.io.tables import format_table
from jcxr.model_files.locations import Location
from jcxr.model_files.reading import read_segmenter
from jcxr.reporting import studies
from jcxr.reporting.markup import latex_table, markdown_table
from jcxr.runtime.compilation_cache import cache_compilations
from jcxr.studies import calls, table
from jcxr.studies.design import Arm, Design, arms, check_member_count, divisions, site_of
from jcxr.studies.disturbances import DEFAULT_DISTURBANCES, Disturbance
from jcxr.studies.members import Member, Subject
from jcxr.workflows.evaluate.selection import (
    accepted_truth_notes,
    require_shared_split,
    require_unseen,
)
from jcxr.workflows.train import run_folder
from jcxr.workflows.train.setup import Setup, set_up

logger = logging.getLogger(__name__)

_OUTPUTS = ("scores.csv", "table.csv", "plot.png", "report.html")
_EXTRAS = ("table.md", "table.tex", "changed.csv")  # A person's file of such a name stays.


class StudyTable(NamedTuple):
    """Holds a study's results.

    Attributes:
        rows: of `table.csv`.
        metric: the one that is plotted.
        description: of the films that were scored.
        changed_calls: how many rows `changed.csv` has.
    """

    rows: list[dict[str, Any]]
    metric: str
    description: str
    changed_calls: int


class StudyResult(NamedTuple):
    """Holds how far a study has come.

    Attributes:
        table: None while other jobs still have members to finish.
        failures: a message for each member that failed.
    """

    table: StudyTable | None
    members_done: int
    failures: list[str]


class Study:
    """Plans a study in the folder `out`, and runs it. Nothing is written until it runs.

    Attributes:
        members: every arm on every division of the data.

    Raises:
        InputError: for any fault in the design or the data, before anything trains.
    """

    def __init__(self, design: Design, out: Path) -> None:
        design.check()
        _check_folder(out)
        cache_compilations()
        self._design = design
        self._out = OutputFolder(out)
        self._disturbances = _disturbances(design)
        self._split_version = _split_version(out)
        self.members, self._notes = _plan_members(design, out, self._split_version)
        for note in self._notes:
            logger.info("%s", note)

    def is_done(self, member: Member) -> bool:
        """Says whether `member` has been scored under every disturbance."""
        return not member.lacks(self._disturbances)

    def run(self, *, only: int | None = None, metric: str = "") -> StudyResult:
        """Runs what is not done, and writes the table unless other members are still to come.

        Args:
            only: the index of the one member to run, while other jobs run the others.
            metric: to plot. By default it is Dice, pooled if all structures are lesions.
        """
        members, out = self.members, self._out
        if only is not None and only >= len(members):
            raise InputError(f"There is no member {only}. They run from 0 to {len(members) - 1}.")
        job = digest_of([member.key for member in members])
        with out.claimed() if only is None else out.claimed(job, str(only)):
            self._record()
            failures = self._run_members(only)
            done = [member for member in members if self.is_done(member)]
            if not done or (only is not None and len(done) < len(members)):
                for name in (*_OUTPUTS, *_EXTRAS):  # They are of other members, or of other data.
                    out.remove(name)
                return StudyResult(None, len(done), failures)
            # Folds are pooled, so an arm that lacks one would be scored on other films.
            unfinished = {member.arm.label for member in members if not self.is_done(member)}
            shown = [m for m in done if not (self._design.folds and m.arm.label in unfinished)]
            return StudyResult(self._report(shown, metric, failures), len(done), failures)

    def _record(self) -> None:
        out = self._out
        with out.exclusively():
            if not out.has_ledger and STUDY.read(out.path).get("format") == 1:
                out.adopt(_OUTPUTS, known=False)
            out.require_replaceable(_OUTPUTS)
            labels = [member.label for member in self.members]
            STUDY.write(out.path, {"members": labels, "split_version": self._split_version})

    def _run_members(self, only: int | None) -> list[str]:
        """Runs what is not done of each member, or of the one at index `only`. Lists failures."""
        failures = []
        for index, member in enumerate(self.members):
            lacking = member.lacks(self._disturbances) if only in (None, index) else []
            if not lacking:
                continue
            logger.info("Member %d of 0 to %d: %s", index, len(self.members) - 1, member.label)
            try:
                member.run(lacking)
            except JcxrError as error:
                failures.append(f"Member {index} ({member.label}) failed: {error}")
                logger.info("It failed. The rest go on.")
            jax.clear_caches()
        return failures

    def _report(self, members: Sequence[Member], metric: str, failures: list[str]) -> StudyTable:
        """Writes the tables, the plot and the report of `members`."""
        design = self._design
        site = functools.partial(site_of, design=design)
        films = table.film_rows(members, self._disturbances, site)
        rows = table.summarise(films, {each.arm.label: each.arm.baseline for each in members})
        metric = metric or ("pooled_dice" if all("true_px" in film for film in films) else "dice")
        if not any(row["metric"] == metric for row in rows):
            raise InputError(
                f"--metric {metric} is for lesions, and none was scored. Choose another."
            )
        description = f"{design.folds} folds, pooled" if design.folds else f"split: {design.split}"
        if any(case.synthetic for member in members for case in member.division.scored):
            description += ", with synthetic films"

        plot, changed = studies.plot(rows, metric), calls.changed_calls(members)
        cells = studies.table_cells(rows, metric)
        extras = markdown_table(cells), latex_table(cells), format_table(calls.COLUMNS, changed)
        files: dict[str, bytes | str] = {
            "scores.csv": format_table(table.SCORE_COLUMNS, films),
            "table.csv": format_table(table.COLUMNS, rows),
            "plot.png": plot,
            "report.html": studies.page(
                rows, metric, plot, description, self._notes + failures, changed
            ),
        }
        with self._out.exclusively():
            self._out.write(files)
            for name, text in zip(_EXTRAS, extras, strict=True):
                self._out.offer(name, text.encode(errors="backslashreplace"))
        return StudyTable(rows, metric, description, len(changed))


def _check_folder(out: Path) -> None:
    is_occupied = run_folder.holds_work(out)  # Looked at first, since another member may begin.
    if is_occupied and not STUDY.read(out):
        raise InputError(f"{out} exists and is not a study's folder. Choose a new --out.")


def _disturbances(design: Design) -> list[Disturbance | None]:
    """Lists the ways in which each film is scored. None is the film as it is."""
    if design.robustness is None:
        return [None]
    return [
        None,
        *dict.fromkeys(
            map(Disturbance.parse, design.robustness or DEFAULT_DISTURBANCES.split(","))
        ),
    ]


def _split_version(out: Path) -> int:
    """Returns the version of `SplitRule` that the study began with, or else the newest."""
    record = STUDY.read(out)
    return record.get("split_version", 1) if record else SplitRule().version


def _plan_members(design: Design, out: Path, split_version: int) -> tuple[list[Member], list[str]]:
    """Checks the arms and the data, and returns the members with notes on their films."""
    all_arms = arms(design)
    subjects = {arm.label: _subject(arm, design) for arm in all_arms}
    cases = load_datasets(design.data)
    rule = SplitRule(subjects[all_arms[0].label].split_rule.seed, split_version)
    rules_of_models = {}
    for label, subject in subjects.items():
        if isinstance(subject, Setup):
            subject.heads(cases, subject.structures(cases))  # These refuse data that lacks them.
            subjects[label] = dataclasses.replace(subject, split_rule=rule)
        else:
            rules_of_models[label] = subject.split_rule
    require_shared_split(rules_of_models, rule, cases)

    faults: list[str] = []
    fingerprints = fingerprint_cases(cases, faults)
    refuse_faults(faults)
    all_divisions = divisions(design, cases, fingerprints, rule)
    check_member_count(len(all_arms) * len(all_divisions))

    notes: list[str] = []
    trained: list[Location] = [arm.model for arm in all_arms if arm.model]
    for subject in subjects.values():
        trained += subject.ancestors if isinstance(subject, Setup) else []
    trained = list(dict.fromkeys(trained))
    if trained and design.split == "test":
        for index, division in enumerate(all_divisions):
            unseen = require_unseen(trained, division.scored, cases, notes, fingerprints)
            all_divisions[index] = dataclasses.replace(division, scored=unseen)
    scored = list({case.id: case for each in all_divisions for case in each.scored}.values())
    notes += [
        note for arm in all_arms if arm.model for note in accepted_truth_notes(arm.model, scored)
    ]
    members = [
        Member.of(arm, subjects[arm.label], division, fingerprints, out)
        for arm in all_arms
        for division in all_divisions
    ]
    return members, list(dict.fromkeys(notes + patient_notes(cases)))


def _subject(arm: Arm, design: Design) -> Subject:
    if arm.model:
        return read_segmenter(arm.model)
    setup = set_up(arm.config, arm.overrides, design.structures, arm.init)
    if setup.suppresses_bones:
        raise InputError(f"{arm.config} makes no masks for a study to score. Use `jcxr train`.")
    return setup
