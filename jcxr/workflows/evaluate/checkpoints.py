"""Reads a run's checkpoints as models, and sets their scores side by side."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jcxr.errors import InputError, JcxrError
from jcxr.io.formats import RUN
from jcxr.io.tables import format_table
from jcxr.model_files.contents import TrainedNetwork
from jcxr.model_files.locations import CHECKPOINTS, NAME_IN_RUN, Location, described_model
from jcxr.model_files.reading import read_network
from jcxr.reporting import report, text
from jcxr.training.checkpoints import kept_steps, read_variables
from jcxr.workflows.evaluate import film_records
from jcxr.workflows.evaluate.masks import CTR_COLUMNS
from jcxr.workflows.evaluate.models import ModelScores
from jcxr.workflows.evaluate.scoring import CHECKPOINT_TABLE, REPORT, Row, Scores


class RunCheckpoints:
    """Gives the checkpoints that a run has kept as models. It changes nothing in the run.

    Attributes:
        template: the run's model, or its untrained one if it has not reached a validation. It
            supplies all but the weights.

    Raises:
        InputError: if `run` is no run folder, or has no checkpoint.
    """

    def __init__(self, run: Location) -> None:
        folder = film_records.folder_of(run)
        if folder is None or not RUN.is_at(folder):
            raise InputError(
                f"{run} is not a run folder, so it has no checkpoints. Give the folder that "
                "training wrote, or leave out --checkpoint."
            )
        self._folder = folder / CHECKPOINTS
        self._steps = kept_steps(self._folder)
        if not self._steps:
            raise InputError(f"{self._folder} holds no checkpoint. Leave out --checkpoint.")
        self.template = _read_template(folder)

    def choose(self, checkpoint: int | str) -> list[int]:
        """Returns the steps that `checkpoint` stands for: a step, "latest" or "all"."""
        if checkpoint == "all":
            return self._steps
        if checkpoint == "latest":
            return self._steps[-1:]
        if checkpoint not in self._steps:
            raise InputError(
                f"{self._folder} has no checkpoint of step {checkpoint}. Choose from: "
                f"{', '.join(map(str, self._steps))}, latest, all."
            )
        return [int(checkpoint)]

    def read(self, step: int) -> TrainedNetwork:
        """Returns the run's model with the weights of `step`."""
        variables = read_variables(self._folder, step)
        variables = {name: variables.get(name) for name in self.template.variables}
        if jax.tree.map(np.shape, variables) != jax.tree.map(np.shape, self.template.variables):
            raise JcxrError(
                f"The checkpoint {self._folder / str(step)} does not fit the run's network. "
                "Restore it, or choose another."
            )
        return dataclasses.replace(self.template, variables=variables)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class CheckpointScores(Scores):
    """Holds the `Scores` of several checkpoints on the same films.

    Each row starts with its `checkpoint`. `summary["table"]` has the rows of `checkpoints.csv`, and
    `summary["checkpoints"]` a whole summary for each step.

    Attributes:
        columns: of `rows`.
    """

    columns: list[str]

    def _files(self, training: report.TrainingRecord | None) -> dict[str, str]:
        table = self.summary["table"]
        table_columns = dict.fromkeys(column for row in table for column in row)
        grid = text.checkpoint_grid(table)
        return {
            CHECKPOINT_TABLE: format_table(list(table_columns), table),
            "scores.csv": format_table(self.columns, self.rows),
            "ctr.csv": format_table(["checkpoint", *CTR_COLUMNS], self.ctr_rows),
            REPORT: report.render("checkpoints.html", summary=self.summary, grid=grid),
        }


def side_by_side(by_step: Mapping[int, ModelScores]) -> CheckpointScores:
    """Joins the scores of several checkpoints into one table."""
    rows, ctr_rows, table = [], [], []
    for step, scores in by_step.items():
        rows += [{"checkpoint": step, **row} for row in scores.rows]
        ctr_rows += [{"checkpoint": step, **row} for row in scores.ctr_rows]
        table += [{"checkpoint": step, **row} for row in _means(scores.summary)]

    latest = by_step[max(by_step)]
    shared = ("split", "synthetic", "cases", "notes", "failures")
    summary = {key: latest.summary[key] for key in shared}
    if summary["split"] == "test":
        advice = "Choose among checkpoints on val. The best of several test scores is too high."
        summary["notes"] = [*summary["notes"], advice]
    summary["table"] = table
    summary["checkpoints"] = {str(step): scores.summary for step, scores in by_step.items()}
    return CheckpointScores(summary, rows, ctr_rows, ["checkpoint", *latest.columns])


def _read_template(run: Path) -> TrainedNetwork:
    if described_model(run).exists():
        return read_network(described_model(run))
    raise InputError(f"{run} holds no {NAME_IN_RUN} to describe its network. Resume it first.")


def _means(summary: Mapping[str, Any]) -> list[Row]:
    """Picks the main figures of a summary: a row for each structure, and one for the CTR."""

    def figure(name: str, statistics: Mapping[str, Any]) -> Row:
        value = statistics.get("mean", statistics.get("value"))
        low, high = statistics["ci_low"], statistics["ci_high"]
        return {name: value, f"{name}_low": low, f"{name}_high": high}

    if "structures" not in summary:  # Bone suppression has none.
        images = figure("psnr", summary["psnr"]) | figure("ssim", summary["ssim"])
        return [{"n": summary["cases"], **images}]
    rows = []
    for name, metrics in summary["structures"].items():
        row = {"structure": name, "n": metrics["dice"]["n"]}
        if lesion := summary["lesions"].get(name):
            row["n"] = lesion["films_with"] + lesion["films_without"]
            row |= figure("pooled_dice", lesion["pooled_dice"]) | figure("auc", lesion["auc"])
        else:
            row |= figure("dice", metrics["dice"]) | figure("jaccard", metrics["jaccard"])
        rows.append(row)
    if ctr := summary["ctr"]:
        rows.append(
            {"structure": "ctr", "n": ctr["n"]} | figure("ctr_error", ctr["absolute_error"])
        )
    return rows
