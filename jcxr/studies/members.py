"""A member is one arm on one division of the data: a run if it trains, and its scores.

Scores are kept under a digest of all that decides them, so a study can resume or grow, and its
members can run at once on machines that share its folder.
"""

import dataclasses
import functools
import hashlib
import json
import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jcxr.data.case import Case
from jcxr.data.survey import Fingerprint
from jcxr.errors import InputError
from jcxr.io.files import write_text
from jcxr.io.formats import RUN
from jcxr.model_files.contents import StoredModel
from jcxr.model_files.loading import Builder, read_segmenter
from jcxr.model_files.serialization import digest
from jcxr.studies.design import Arm, Division
from jcxr.studies.disturbances import Disturbance
from jcxr.workflows.evaluate import film_records
from jcxr.workflows.evaluate.job import run_segmenter
from jcxr.workflows.evaluate.scoring import ScoringOptions
from jcxr.workflows.train import run_folder
from jcxr.workflows.train.job import run
from jcxr.workflows.train.setup import Setup

# Of one film: its metrics by unit and structure under "by_unit", its "ctr_error", and the "tallies"
# of its lesions, if it has been scored for any.
FilmScores = dict[str, Any]
Subject = Setup | StoredModel


@dataclasses.dataclass(frozen=True)
class Member:
    """One arm on one division of the data.

    Attributes:
        key: stands for the model or its recipe, and for the films.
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
        identities: Mapping[str, Fingerprint],
        study: Path,
    ) -> "Member":
        def films(cases: Sequence[Case]) -> list[object]:
            ids = ((case, identities[case.id]) for case in cases)
            return [(case.id, case.split, case.ctr, known.film, known.masks) for case, known in ids]

        label = _label(arm, division)
        name = re.sub(r"[^\w.=]+", "-", label, flags=re.ASCII).strip(".-")[:100]
        workdir = study / "runs" / f"{name}-{_digest(label)[:6]}"
        if not isinstance(subject, Setup):
            facts: list[object] = [digest(subject)]
        else:
            facts = [run_folder.deciding(subject.settings), films(division.training)]
            facts += [kinds] if (kinds := subject.kinds(division.training)) else []
            workdir = _fitting_workdir(workdir, subject, division.training, identities)
        key = _digest([*facts, films(division.scored)])
        return cls(arm, division, subject, key, study, workdir)

    @property
    def label(self) -> str:
        return _label(self.arm, self.division)

    def lacks(self, disturbances: Sequence[Disturbance | None]) -> list[Disturbance | None]:
        return [each for each in disturbances if not self._file(each).exists()]

    def run(self, disturbances: Sequence[Disturbance | None]) -> None:
        """Trains or resumes, then scores the films under each of `disturbances`."""
        tested, scored = None, self.division.scored
        if isinstance(self.subject, Setup):
            tested = run(self.subject, self.division.training, self.workdir)[1]
        source = self.arm.model or self.workdir
        segmenter = functools.cache(lambda: Builder().segmenter(read_segmenter(source)))
        for each in disturbances:
            if tested and not each and [film.case for film in tested.scores] == list(scored):
                results = tested
            else:
                results = run_segmenter(segmenter(), scored, ScoringOptions(), each)
            if results.failures:
                raise InputError(results.failures[0])
            scores = {
                film.case.id: {
                    "by_unit": film.by_unit,
                    "ctr_error": math.nan if film.reference_ctr is None else film.ctr_error,
                    "tallies": {name: tally._asdict() for name, tally in film.tallies.items()},
                }
                for film in results.scores
            }
            write_text(self._file(each), json.dumps(scores))

    def scores(self, disturbance: Disturbance | None) -> dict[str, FilmScores]:
        try:
            return json.loads(self._file(disturbance).read_text())
        except ValueError:
            raise InputError(f"{self._file(disturbance)} is damaged. Delete it.") from None

    def _file(self, disturbance: Disturbance | None) -> Path:
        change = disturbance and (disturbance.kind, disturbance.amount)
        return self.study / "scores" / f"{_digest([self.key, self.label, change])}.json"


def _label(arm: Arm, division: Division) -> str:
    fold, site = division.fold, division.site
    return arm.label + (f", fold {fold}" if fold else f", on {site}" if site else "")


def _fitting_workdir(
    usual: Path, setup: Setup, cases: Sequence[Case], identities: Mapping[str, Fingerprint]
) -> Path:
    """Returns `usual`, or `usual` with a number if it holds a run on other data or settings."""
    workdir, number = usual, 1
    while RUN.is_at(workdir):
        outputs = setup.outputs(cases)
        changes = [
            *run_folder.changed_settings(workdir, setup.settings),
            *run_folder.changed_kinds(workdir, outputs),
            *run_folder.changed_films(workdir, film_records.records_of(cases, identities, outputs)),
        ]
        if not changes:
            break
        number += 1
        workdir = usual.with_name(f"{usual.name}-{number}")
    return workdir


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:24]
