"""Runs and scores the members of a study. A member is one arm on one division of the data.

Scores are kept under a digest of all that decides them, so a study can resume or grow, and its
members can run at once on machines that share its folder.
"""

import dataclasses
import hashlib
import json
import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jcxr.data.case import Case
from jcxr.data.fingerprints import Fingerprint
from jcxr.errors import InputError
from jcxr.evaluation.ctr import ENLARGED
from jcxr.evaluation.scoring import CaseScores
from jcxr.inference.pipeline import Pipeline
from jcxr.io.files import write_text
from jcxr.io.formats import RUN
from jcxr.model_files.contents import StoredModel
from jcxr.model_files.model import Model
from jcxr.model_files.reading import file_digest
from jcxr.reporting.text import CALLS
from jcxr.studies.design import Arm, Division
from jcxr.studies.disturbances import Disturbance
from jcxr.workflows.evaluate import film_records
from jcxr.workflows.evaluate.masks import MaskScores
from jcxr.workflows.evaluate.models import score_pipeline
from jcxr.workflows.evaluate.scoring import ScoringOptions
from jcxr.workflows.train import job as train
from jcxr.workflows.train import run_folder
from jcxr.workflows.train.setup import Setup
from jcxr.workflows.train.upgrades import with_recipe_as_begun

# Of one film: its metrics by unit and structure under "by_unit", its "ctr_error", and the "tallies"
# of its lesions, if it has been scored for any. Later formats add its "ctr" and its "calls".
FilmScores = dict[str, Any]
Subject = Setup | StoredModel


@dataclasses.dataclass(frozen=True)
class Member:
    """Holds one arm on one division of the data.

    Attributes:
        subject: what it trains, or else the model that it tests.
        key: a digest of the model or its recipe, and of the films.
        study: the study's folder.
        workdir: its run folder, if it trains.
    """

    arm: Arm
    division: Division
    subject: Subject
    key: str
    study: Path
    workdir: Path

    @classmethod
    def of(
        cls,
        arm: Arm,
        subject: Subject,
        division: Division,
        fingerprints: Mapping[str, Fingerprint],
        study: Path,
    ) -> "Member":
        """Plans a member of the study in the folder `study`."""

        def films(cases: Sequence[Case]) -> list[object]:
            return [
                (
                    case.id,
                    case.split,
                    case.ctr,
                    fingerprints[case.id].film,
                    fingerprints[case.id].masks,
                )
                for case in cases
            ]

        label = _label(arm, division)
        name = re.sub(r"[^\w.=]+", "-", label, flags=re.ASCII).strip(".-")[:100]
        workdir = study / "runs" / f"{name}-{_digest(label)[:6]}"
        facts: list[object]
        if isinstance(subject, Setup):
            subject = with_recipe_as_begun(subject, workdir)
            facts = [run_folder.deciding_settings(subject.settings), films(division.training)]
            if kinds := subject.kinds(division.training):
                facts.append(kinds)
            if heads := subject.heads(division.training, subject.structures(division.training)):
                records = film_records.records_of(division.training, fingerprints, heads)
                facts.append([record.masks for record in records])
            workdir = _fitting_workdir(workdir, subject, division.training, fingerprints)
        else:
            facts = [file_digest(arm.model)]
        key = _digest([*facts, films(division.scored)])
        return cls(arm, division, subject, key, study, workdir)

    @property
    def label(self) -> str:
        """Returns the arm's label, with its fold or its site."""
        return _label(self.arm, self.division)

    def lacks(self, disturbances: Sequence[Disturbance | None]) -> list[Disturbance | None]:
        """Returns those of `disturbances` under which it has not been scored."""
        return [each for each in disturbances if not self._file(each).exists()]

    def run(self, disturbances: Sequence[Disturbance | None]) -> None:
        """Trains or resumes, then scores the films under each of `disturbances`."""
        cases = self.division.scored
        undisturbed = None
        if isinstance(self.subject, Setup):
            run = train.run(self.subject, self.division.training, self.workdir)
            model = run.model
            assert isinstance(run.scores, MaskScores), "Studies are of masks."
            if [film.case for film in run.scores.scored.scores] == list(cases):
                undisturbed = run.scores.scored  # The run has scored these very films.
        else:
            model = Model(self.subject, self.arm.model)
        pipeline = model.compiled()
        assert isinstance(pipeline, Pipeline), "Studies are of masks."
        for disturbance in disturbances:
            if undisturbed and not disturbance:
                scored = undisturbed
            else:
                options = ScoringOptions(pictures=False)
                scored = score_pipeline(pipeline, cases, options, disturbance)
            if scored.failures:
                raise InputError(scored.failures[0])
            scores = {film.case.id: _film_scores(film) for film in scored.scores}
            write_text(self._file(disturbance), json.dumps(scores))

    def scores(self, disturbance: Disturbance | None) -> dict[str, FilmScores]:
        """Reads the stored scores of its films, by id."""
        try:
            return json.loads(self._file(disturbance).read_text())
        except ValueError:
            raise InputError(f"{self._file(disturbance)} is damaged. Delete it.") from None

    def _file(self, disturbance: Disturbance | None) -> Path:
        change = (disturbance.kind, disturbance.amount) if disturbance else None
        return self.study / "scores" / f"{_digest([self.key, self.label, change])}.json"


def _film_scores(film: CaseScores) -> FilmScores:
    return {
        "by_unit": film.by_unit,
        "ctr_error": math.nan if film.reference_ctr is None else film.ctr_error,
        "tallies": {name: tally._asdict() for name, tally in film.tallies.items()},
        "ctr": None if math.isnan(film.ctr) else film.ctr,
        "calls": _calls(film),
    }


def _calls(film: CaseScores) -> dict[str, tuple[str, str]]:
    """Returns what a user would be told of each finding, and what the labels say of it."""
    is_withheld = bool(film.doubt and film.doubt.is_withheld)
    calls = {}
    for name, tally in film.tallies.items():
        call = "withheld" if is_withheld and not tally.marked_px else CALLS[tally.marked_px > 0]
        calls[name] = call, CALLS[tally.true_px > 0]
    if film.doubt and (film.reference_ctr or not math.isnan(film.ctr)):
        truth = CALLS[film.reference_ctr > ENLARGED] if film.reference_ctr else ""
        calls["enlarged"] = "withheld" if is_withheld else CALLS[film.doubt.enlarged], truth
    return calls


def _label(arm: Arm, division: Division) -> str:
    if division.fold:
        return f"{arm.label}, fold {division.fold}"
    return f"{arm.label}, on {division.site}" if division.site else arm.label


def _fitting_workdir(
    usual: Path, setup: Setup, cases: Sequence[Case], fingerprints: Mapping[str, Fingerprint]
) -> Path:
    """Returns `usual`, or `usual` with a number if it holds a run on other data or settings."""
    workdir, number = usual, 1
    while RUN.is_at(workdir):
        outputs = setup.structures(cases)
        records = film_records.records_of(cases, fingerprints, setup.heads(cases, outputs))
        changes = [
            *run_folder.changed_settings(workdir, setup.settings),
            *run_folder.changed_kinds(workdir, outputs),
            *run_folder.changed_films(workdir, records),
        ]
        if not changes:
            break
        number += 1
        workdir = usual.with_name(f"{usual.name}-{number}")
    return workdir


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:24]
