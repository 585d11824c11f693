"""Run a study's members, or one of them, and report once all are done."""

import dataclasses
import functools
import logging
from collections.abc import Sequence
from pathlib import Path

import jax

from jcxr.data.case import SplitRule
from jcxr.data.folder import load_datasets
from jcxr.data.patients import patient_notes
from jcxr.data.survey import survey
from jcxr.errors import InputError, JcxrError, refuse_faults
from jcxr.io.files import digest_of
from jcxr.io.formats import STUDY
from jcxr.io.output_folder import OutputFolder
from jcxr.io.tables import format_table
from jcxr.model_files.loading import read_segmenter
from jcxr.models.network import IMAGE
from jcxr.reporting import studies, text
from jcxr.runtime.compilation_cache import cache_compilations
from jcxr.studies import table
from jcxr.studies.design import Arm, Design, arms, divisions, limit_members, site_of
from jcxr.studies.disturbances import USUAL, Disturbance
from jcxr.studies.members import Member, Subject
from jcxr.workflows.evaluate.selection import require_shared_split, require_unseen
from jcxr.workflows.outcome import Outcome
from jcxr.workflows.train import run_folder
from jcxr.workflows.train.setup import Setup, set_up

logger = logging.getLogger(__name__)

_OUTPUTS = ("scores.csv", "table.csv", "plot.png", "report.html")


def study(
    design: Design,
    out: Path,
    *,
    member: int | None = None,
    only_list: bool = False,
    metric: str = "",
) -> Outcome:
    """Runs whatever is not done: of all the members, or of the one with the index `member`."""
    design.check()
    _check_folder(out)
    cache_compilations()
    texts = () if design.robustness is None else design.robustness or USUAL.split(",")
    disturbances = [None, *dict.fromkeys(map(Disturbance.parse, texts))]
    version, notes = _split_version(out), list[str]()
    members = _members(design, out, version, notes)
    for note in notes:
        logger.info("%s", note)
    if only_list:
        states = ["to do" if each.lacks(disturbances) else "done" for each in members]
        rows = [[str(i), states[i], each.label] for i, each in enumerate(members)]
        return Outcome(text.columns(rows))
    if member is not None and member >= len(members):
        raise InputError(f"There is no member {member}. They run from 0 to {len(members) - 1}.")
    folder = OutputFolder(out)
    part = () if member is None else (digest_of([each.key for each in members]), str(member))
    with folder.claimed(*part):
        with folder.exclusively():
            if not folder.has_ledger and STUDY.read(out).get("format") == 1:
                folder.adopt(_OUTPUTS, known=False)
            folder.require_replaceable(_OUTPUTS)
            STUDY.write(out, {"members": [m.label for m in members], "split_version": version})
        failures = _run_members(members, member, disturbances)
        done = [each for each in members if not each.lacks(disturbances)]
        if len(done) < len(members) and (member is not None or not done):
            for name in _OUTPUTS:  # They are of other members, or of other data.
                folder.remove(name)
            progress = f"{len(done)} of {len(members)} members are done. The last writes the table."
            return Outcome(progress, failures)
        unfinished = {each.arm.label for each in members if each.lacks(disturbances)}
        whole = [each for each in done if not (design.folds and each.arm.label in unfinished)]
        shown = _report(design, folder, whole, disturbances, metric, [*notes, *failures])
        return Outcome(shown, failures)


def _run_members(
    members: Sequence[Member], only: int | None, disturbances: Sequence[Disturbance | None]
) -> list[str]:
    """Runs what is not done of each member, or of the one with the index `only`. Lists failures."""
    failures = []
    for index, each in enumerate(members):
        if only in (None, index) and (lacking := each.lacks(disturbances)):
            logger.info("Member %d of 0 to %d: %s", index, len(members) - 1, each.label)
            try:
                each.run(lacking)
            except JcxrError as error:
                failures.append(f"Member {index} ({each.label}) failed: {error}")
                logger.info("It failed. The rest go on.")
            jax.clear_caches()
    return failures


def _check_folder(out: Path) -> None:
    occupied = run_folder.holds_work(out)  # Looked at first, since another member may begin.
    if occupied and not STUDY.read(out):
        raise InputError(f"{out} exists and is not a study's folder. Choose a new --out.")


def _split_version(out: Path) -> int:
    """Returns the version of `SplitRule` that the study began with, or else the newest."""
    record = STUDY.read(out)
    return record.get("split_version", 1) if record else SplitRule().version


def _members(design: Design, out: Path, split_version: int, notes: list[str]) -> list[Member]:
    """Every fault in the flags or the data is found here, before anything trains."""
    every = arms(design)
    subjects = {arm.label: _subject(arm, design) for arm in every}
    cases, faults = load_datasets(design.data), list[str]()
    setups = {label: each for label, each in subjects.items() if isinstance(each, Setup)}
    for setup in setups.values():
        setup.outputs(cases)
    models = {label: each.split_rule for label, each in subjects.items() if label not in setups}
    rule = SplitRule(subjects[every[0].label].split_rule.seed, split_version)
    require_shared_split(models, rule, cases)
    identities = survey(cases, faults)
    refuse_faults(faults)
    ways = divisions(design, cases, identities, rule)
    limit_members(len(every) * len(ways))
    subjects |= {label: setup._replace(split_rule=rule) for label, setup in setups.items()}
    trained = list(dict.fromkeys(filter(None, (arm.model or arm.init for arm in every))))
    if trained and design.split == "test":
        unseen = (require_unseen(trained, way.scored, cases, notes, identities) for way in ways)
        ways = [dataclasses.replace(w, scored=s) for w, s in zip(ways, unseen, strict=True)]
    notes[:] = dict.fromkeys([*notes, *patient_notes(cases)])
    return [Member.of(a, subjects[a.label], way, identities, out) for a in every for way in ways]


def _subject(arm: Arm, design: Design) -> Subject:
    if arm.model:
        return read_segmenter(arm.model)
    setup = set_up(arm.config, arm.overrides, design.structures, arm.init)
    if setup.outline.activation == IMAGE:
        raise InputError(f"{arm.config} makes no masks for a study to score. Use `jcxr train`.")
    return setup


def _report(
    design: Design,
    out: OutputFolder,
    members: Sequence[Member],
    disturbances: Sequence[Disturbance | None],
    metric: str,
    notes: Sequence[str],
) -> str:
    films = table.film_rows(members, disturbances, functools.partial(site_of, design=design))
    rows = table.summarise(films, {each.arm.label: each.arm.baseline for each in members})
    synthetic = any(case.synthetic for each in members for case in each.division.scored)
    about = f"{design.folds} folds, pooled" if design.folds else f"split: {design.split}"
    about += ", with synthetic films" if synthetic else ""
    metric = metric or ("pooled_dice" if all("true_px" in film for film in films) else "dice")
    if not any(row["metric"] == metric for row in rows):
        raise InputError(f"--metric {metric} is for lesions, and none was scored. Choose another.")
    plot = studies.plot(rows, metric)
    with out.exclusively():
        out.write(
            {
                "scores.csv": format_table(table.SCORE_COLUMNS, films),
                "table.csv": format_table(table.COLUMNS, rows),
                "plot.png": plot,
                "report.html": studies.page(rows, metric, plot, about, notes),
            }
        )
    shown = text.columns(studies.grid(rows, metric))
    return f"{about}\n{shown}\nReport: {out.path / 'report.html'}"
