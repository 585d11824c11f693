"""Run a study's members, or one of them, and report once all are done."""

import dataclasses
import functools
import logging
from collections.abc import Sequence
from pathlib import Path

import jax

from jcxr import runtime
from jcxr.data.folder import refuse, sound_datasets
from jcxr.data.survey import survey
from jcxr.errors import InputError, JcxrError
from jcxr.inference.loading import read_segmenter
from jcxr.inference.model import Model
from jcxr.io.files import write_bytes, write_text
from jcxr.io.formats import STUDY
from jcxr.io.tables import write_table
from jcxr.models.network import IMAGE
from jcxr.reporting import studies, text
from jcxr.studies import table
from jcxr.studies.design import Arm, Design, arms, divisions, limit_members, site_of
from jcxr.studies.disturbances import USUAL, Disturbance
from jcxr.studies.members import Member, Subject
from jcxr.workflows import run_folder, train
from jcxr.workflows.dataset import choose_structures
from jcxr.workflows.outcome import Outcome
from jcxr.workflows.selection import shared_seed, unseen

logger = logging.getLogger(__name__)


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
    runtime.cache_compilations()
    texts = () if design.robustness is None else design.robustness or USUAL.split(",")
    disturbances = [None, *dict.fromkeys(map(Disturbance.parse, texts))]
    members = _members(design, out)
    if only_list:
        states = ["to do" if each.lacks(disturbances) else "done" for each in members]
        rows = [[str(i), states[i], each.label] for i, each in enumerate(members)]
        return Outcome(text.columns(rows))
    if member is not None and member >= len(members):
        raise InputError(f"There is no member {member}. They run from 0 to {len(members) - 1}.")
    STUDY.write(out, {"members": [each.label for each in members]})
    failures = []
    for index, each in enumerate(members):
        if member in (None, index) and (lacking := each.lacks(disturbances)):
            logger.info("Member %d of 0 to %d: %s", index, len(members) - 1, each.label)
            try:
                each.run(lacking)
            except JcxrError as error:
                failures.append(f"Member {index} ({each.label}) failed: {error}")
                logger.info("It failed. The rest go on.")
            jax.clear_caches()
    done = [each for each in members if not each.lacks(disturbances)]
    if len(done) < len(members) and (member is not None or not done):
        progress = f"{len(done)} of {len(members)} members are done. The last writes the table."
        return Outcome(progress, failures)
    unfinished = {each.arm.label for each in members if each.lacks(disturbances)}
    whole = [each for each in done if not (design.folds and each.arm.label in unfinished)]
    return Outcome(_report(design, out, whole, disturbances, metric, failures), failures)


def _check_folder(out: Path) -> None:
    occupied = run_folder.holds_work(out)  # Looked at first, since another member may begin.
    if occupied and not STUDY.read(out):
        raise InputError(f"{out} exists and is not a study's folder. Choose a new --out.")


def _members(design: Design, out: Path) -> list[Member]:
    """Every fault in the flags or the data is found here, before anything trains."""
    every = arms(design)
    subjects = {arm.label: _subject(arm, design) for arm in every}
    cases, faults = sound_datasets(design.data), list[str]()
    setups = {label: each for label, each in subjects.items() if isinstance(each, train.Setup)}
    for setup in setups.values():
        learned = setup.start.structures.names if isinstance(setup.start, Model) else ()
        choose_structures(cases, setup.structures, learned)
    deciding = [label for label in subjects if label not in setups] or list(setups)[:1]
    seed = shared_seed({label: subjects[label].split_seed for label in deciding}, cases)
    identities = survey(cases, faults)
    refuse(faults)
    ways = divisions(design, cases, identities, seed)
    limit_members(len(every) * len(ways))
    subjects |= {label: setup._replace(split_seed=seed) for label, setup in setups.items()}
    notes: list[str] = []
    trained = dict.fromkeys(arm.model or arm.init for arm in every)
    for model in filter(None, trained) if design.split == "test" else ():
        ways = [dataclasses.replace(way, scored=unseen(model, way.scored, notes)) for way in ways]
    for note in notes:
        logger.info(note)
    return [Member.of(a, subjects[a.label], way, identities, out) for a in every for way in ways]


def _subject(arm: Arm, design: Design) -> Subject:
    if arm.model:
        return read_segmenter(arm.model)
    setup = train.set_up(arm.config, arm.overrides, design.structures, arm.init)
    if setup.outline.activation == IMAGE:
        raise InputError(f"{arm.config} makes no masks for a study to score. Use `jcxr train`.")
    return setup


def _report(
    design: Design,
    out: Path,
    members: Sequence[Member],
    disturbances: Sequence[Disturbance | None],
    metric: str,
    failures: Sequence[str],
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
    write_table(out / "scores.csv", table.SCORE_COLUMNS, films)
    write_table(out / "table.csv", table.COLUMNS, rows)
    write_bytes(out / "plot.png", plot)
    write_text(out / "report.html", studies.page(rows, metric, plot, about, failures))
    shown = text.columns(studies.grid(rows, metric))
    return f"{about}\n{shown}\nReport: {out / 'report.html'}"
