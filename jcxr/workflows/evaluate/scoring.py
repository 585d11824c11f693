"""The one scoring workflow: score each case, summarise them all, and write the results.

`masks` and `bone_suppression` supply what is scored. Nothing here needs JAX.
"""

import abc
import contextlib
import dataclasses
import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from jcxr.data.case import Case
from jcxr.errors import InputError, suggest
from jcxr.evaluation.scoring import DEFAULT_TOLERANCE
from jcxr.io.files import format_json
from jcxr.io.formats import ENSEMBLE, RESULTS, RUN, STUDY
from jcxr.io.output_folder import OutputFolder, held_by_first_process
from jcxr.io.own_folders import RESULTS_TABLE
from jcxr.reporting.report import TrainingRecord
from jcxr.runtime import cluster
from jcxr.runtime.parallel import map_films

Row = dict[str, Any]

REPORT = "report.html"
OUTPUTS = ("scores.csv", "ctr.csv", "summary.json", REPORT)
CHECKPOINT_TABLE = "checkpoints.csv"
LABEL_TABLE = "film_labels.csv"


@dataclasses.dataclass(frozen=True)
class ScoringOptions:
    """Holds the choices that every scoring job has.

    Attributes:
        split: "train", "val", "test" or "all".
        by: columns of `cases.csv`. The summary is repeated for each of their values.
        tolerance: of surface Dice, in millimetres, or in pixels if the films have no spacing.
        pictures: whether to draw the films that a report shows.
    """

    split: str = "test"
    by: Sequence[str] = ()
    tolerance: float = DEFAULT_TOLERANCE
    pictures: bool = True

    def group_columns(self, cases: Sequence[Case]) -> list[str]:
        """Returns `by`, and also "dataset" if `cases` are from several."""
        columns = list(self.by)
        if len({case.dataset for case in cases}) > 1:
            columns.append("dataset")
        return list(dict.fromkeys(columns))


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Scores(abc.ABC):
    """Holds the scores of a model on labelled films.

    Attributes:
        summary: the means, intervals, notes and failures, as `summary.json` has them.
        rows: one dict for each film and structure, as `scores.csv` has them.
            `pandas.DataFrame(scores.rows)` makes a table of them.
        ctr_rows: one dict for each film with a reference CTR, as `ctr.csv` has them.
    """

    summary: dict[str, Any]
    rows: list[Row]
    ctr_rows: list[Row]

    @property
    def failures(self) -> list[str]:
        """Returns a message for each film that could not be scored."""
        return self.summary["failures"]

    @abc.abstractmethod
    def _files(self, training: TrainingRecord | None) -> dict[str, str]:
        """Returns the text of the tables and of the report, by file name."""

    def __repr__(self) -> str:
        return f"Scores({self.summary['cases']} films, split={self.summary['split']!r})"


def check_columns(cases: Sequence[Case], by: Sequence[str]) -> None:
    """Raises `InputError` if any of `by` is no column of the cases' `cases.csv`."""
    columns = dict.fromkeys([*(column for case in cases for column in case.columns), "dataset"])
    for column in by:
        if column not in columns:
            raise InputError(f"cases.csv has no column {column}. {suggest(column, columns)}")


def score_each[Full, Kept](
    cases: Sequence[Case], score: Callable[[Case], Full], keep: Callable[[Full], Kept]
) -> tuple[list[Kept], list[str]]:
    """Scores the cases on all cores of all processes. Every process gets all the results.

    Args:
        score: runs on any thread. If it raises `InputError`, that case fails and the rest go on.
        keep: runs on the caller's thread, and reduces a result to what is worth holding.

    Returns:
        What was kept of each case, in order, and a message for each case that failed.
    """

    def attempt(case: Case) -> Full | str:
        try:
            return score(case)
        except InputError as error:
            return f"Not scored: {error}"

    results = map_films(attempt, cluster.shard(cases), "Scoring")
    own = [result if isinstance(result, str) else keep(result) for result in results]
    outcomes = cluster.interleave(cluster.gather(own))
    failures = [outcome for outcome in outcomes if isinstance(outcome, str)]
    return [outcome for outcome in outcomes if not isinstance(outcome, str)], failures


def make_summary(
    cases: Sequence[Case],
    split: str,
    figures: Mapping[str, Any],
    notes: Sequence[str],
    failures: Sequence[str],
) -> dict[str, Any]:
    """Puts `figures` among the entries that every `summary.json` has, in JSON's own types."""
    summary = {
        "split": split,
        "synthetic": any(case.synthetic for case in cases),
        **figures,
        "notes": notes,
        "failures": failures,
    }
    return json.loads(format_json(summary))


def write_scores(out: OutputFolder, scores: Scores, training: TrainingRecord | None = None) -> None:
    """Writes the tables, the summary and the report, and deletes earlier ones that they outdate.

    Every process calls this, and the first one writes.
    """

    def write() -> None:
        files = scores._files(training)
        report = files.pop(REPORT)  # It goes last, since it marks a run as finished.
        out.write(files | {"summary.json": format_json(scores.summary), REPORT: report})
        for name in {"ctr.csv", CHECKPOINT_TABLE, LABEL_TABLE} - files.keys():
            out.remove(name)

    cluster.on_first(write)


def claim(folder: Path) -> contextlib.AbstractContextManager[OutputFolder]:
    """Holds a folder for scores, which may replace unchanged earlier scores and nothing else."""
    return held_by_first_process(folder, _take)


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
    """Says whether `folder` has a `summary.json` of jcxr's."""
    with contextlib.suppress(OSError, ValueError, TypeError, RecursionError):
        summary = json.loads((folder / "summary.json").read_bytes())
        return {"split", "synthetic", "cases", "failures"} <= {*summary}
    return False
