"""What `evaluate` and `score` share: scoring many cases, and writing the results."""

import contextlib
import dataclasses
import json
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jcxr.data.case import Case, load_case
from jcxr.errors import InputError, suggest
from jcxr.evaluation import scoring
from jcxr.evaluation.lesions import Tally
from jcxr.evaluation.scoring import DEFAULT_TOLERANCE, CaseScores
from jcxr.imaging.structures import Masks
from jcxr.io.files import format_json
from jcxr.io.film import Film
from jcxr.io.formats import ENSEMBLE, RESULTS, RUN, STUDY
from jcxr.io.output_folder import OutputFolder
from jcxr.io.own_folders import RESULTS_TABLE
from jcxr.io.tables import format_table
from jcxr.reporting import report
from jcxr.reporting.gallery import Gallery
from jcxr.reporting.text import summary_table
from jcxr.runtime import cluster
from jcxr.runtime.parallel import map_films
from jcxr.workflows.outcome import Outcome

OUTPUTS = ("scores.csv", "ctr.csv", "summary.json", "report.html")

# Gives masks, and the heat maps of any lesions among them.
Predictor = Callable[[Case, Film | None, Masks], tuple[Masks, Masks]]
Disturb = Callable[[Case, Film, Masks], tuple[Film, dict[str, np.ndarray]]]


@dataclasses.dataclass(frozen=True)
class ScoringOptions:
    """`by` names columns of `cases.csv`; `tolerance` is surface Dice's, in the distances' unit."""

    split: str = "test"
    by: Sequence[str] = ()
    tolerance: float = DEFAULT_TOLERANCE

    def columns(self, cases: Sequence[Case]) -> list[str]:
        """`by`, and the data set if there are several."""
        several = len({case.dataset for case in cases}) > 1
        return list(dict.fromkeys([*self.by, *(["dataset"] if several else [])]))


@dataclasses.dataclass
class Results:
    scores: list[CaseScores] = dataclasses.field(default_factory=list)
    gallery: Gallery = dataclasses.field(default_factory=Gallery)
    failures: list[str] = dataclasses.field(default_factory=list)
    notes: list[str] = dataclasses.field(default_factory=list)


@contextlib.contextmanager
def claim(folder: Path) -> Iterator[OutputFolder]:
    """Holds a folder for scores, which only the first process may write to.

    Scores may replace earlier scores that are unchanged, and nothing else.
    """
    out = OutputFolder(folder)
    with contextlib.ExitStack() as held:
        cluster.on_first(_take, out, held)
        yield out


def _take(out: OutputFolder, held: contextlib.ExitStack) -> None:
    kinds = RUN, STUDY, ENSEMBLE, RESULTS
    if any(kind.is_at(out.path) for kind in kinds) or (out.path / RESULTS_TABLE).exists():
        raise InputError(
            f"{out.path} holds other work, which this would overwrite. Choose a new --out."
        )
    if not out.has_ledger and _has_summary(out.path):
        out.adopt(OUTPUTS, known=False)
    out.require_replaceable(OUTPUTS)
    held.enter_context(out.claimed())


def _has_summary(folder: Path) -> bool:
    """Whether `folder` has a `summary.json` of jcxr's."""
    with contextlib.suppress(OSError, ValueError, TypeError, RecursionError):
        summary = json.loads((folder / "summary.json").read_bytes())
        return {"split", "synthetic", "cases", "failures"} <= {*summary}
    return False


def check_columns(cases: Sequence[Case], by: Sequence[str]) -> None:
    columns = dict.fromkeys([*(column for case in cases for column in case.columns), "dataset"])
    for column in by:
        if column not in columns:
            raise InputError(f"cases.csv has no column {column}. {suggest(column, columns)}")


def score_cases(
    cases: Sequence[Case],
    predict: Predictor,
    lesions: Collection[str],
    tolerance: float,
    disturb: Disturb | None = None,
) -> Results:
    """A case whose film or true masks cannot be read is a failure, and the rest go on.

    Each process scores its share, and gets the results of all.
    """

    def attempt(case: Case) -> tuple[CaseScores, Film | None, Masks, Masks] | str:
        try:
            film, truth = load_case(case)
        except InputError as error:
            return f"Not scored: {error}"
        if disturb and film:
            film, truth = disturb(case, film, truth)
        predicted, heat = predict(case, film, truth)
        spacing = film.spacing_mm if film else None
        scores = scoring.score_case(
            case,
            predicted,
            truth,
            spacing_mm=spacing,
            tolerance=tolerance,
            lesion_names=lesions,
            heat=heat,
        )
        return scores, film, predicted, truth

    gallery, ours = Gallery(), list[CaseScores | str]()
    for result in map_films(attempt, cluster.share(cases), "Scoring"):
        ours.append(result if isinstance(result, str) else result[0])
        if not isinstance(result, str):
            gallery.consider(*result)
    every = cluster.interleave(cluster.gather(ours))
    return Results(
        [each for each in every if not isinstance(each, str)],
        Gallery.of(cluster.gather(gallery)),
        [each for each in every if isinstance(each, str)],
    )


def write_results(
    out: OutputFolder,
    results: Results,
    options: ScoringOptions,
    training: report.TrainingRecord | None = None,
    comparison: Sequence[Sequence[str]] = (),
) -> Outcome:
    scores = results.scores
    summary: dict[str, Any] = {
        "split": options.split,
        "synthetic": any(score.case.synthetic for score in scores),
        "surface_tolerance": options.tolerance,
        **scoring.summarise(scores, options.columns([score.case for score in scores])),
        "notes": results.notes,
        "failures": results.failures,
    }
    unit = summary["distance_unit"]
    rows = [
        {"id": score.case.id, "structure": name, **metrics, "distance_unit": unit}
        | (score.tallies[name]._asdict() if name in score.tallies else {})
        for score in scores
        for name, metrics in score.by_unit[unit].items()
    ]
    ratios = [
        {"id": s.case.id, "ctr": s.ctr, "reference": s.reference_ctr, "absolute_error": s.ctr_error}
        for s in scores
        if s.reference_ctr is not None
    ]
    columns = ["id", "structure", *scoring.METRICS, "distance_unit"]
    columns += Tally._fields if summary["lesions"] else ()
    page = report.evaluation_page(summary, rows, ratios, results.gallery, training, comparison)
    out.write(
        {
            "scores.csv": format_table(columns, rows),
            "ctr.csv": format_table(["id", "ctr", "reference", "absolute_error"], ratios),
            "summary.json": format_json(summary),
            "report.html": page,
        }
    )
    text = f"{summary_table(summary)}\nReport: {out.path / 'report.html'}"
    return Outcome(text, results.failures)
