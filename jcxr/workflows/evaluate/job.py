"""Scores a model, or the checkpoints of a run, on labelled films."""

import contextlib
import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jcxr.data.case import Case, SplitRule
from jcxr.data.folder import load_datasets
from jcxr.data.patients import patient_notes
from jcxr.model_files.building import Builder
from jcxr.model_files.locations import Location
from jcxr.model_files.model import Model
from jcxr.model_files.reading import read_model
from jcxr.workflows.evaluate import scoring, selection
from jcxr.workflows.evaluate.models import score_model
from jcxr.workflows.evaluate.scoring import Scores, ScoringOptions


def evaluate(
    model: Model[Any] | Location,
    data: Sequence[Path],
    out: Path | None,
    options: ScoringOptions,
    checkpoint: int | str | None = None,
) -> Scores:
    """Scores `model` on a split of `data`.

    Args:
        out: the folder for the tables and the report. With None, nothing is written.
        checkpoint: a step, "latest" or "all", to score those weights of the run `model`.
    """
    cases = load_datasets(data)
    selection.require_same_cases(cases)
    scoring.check_columns(cases, options.by)
    location = model.location if isinstance(model, Model) else model
    with scoring.claim(out) if out else contextlib.nullcontext() as folder:
        if checkpoint is not None:
            scores = _score_checkpoints(location, checkpoint, cases, options)
        else:
            loaded = model if isinstance(model, Model) else Model(read_model(model), model)
            chosen, notes = _choose_cases(location, loaded.stored.split_rule, cases, options.split)
            scores = score_model(loaded.compiled(), chosen, options, notes)
        if folder:
            scoring.write_scores(folder, scores)
    return scores


def _choose_cases(
    model: Location, own_rule: SplitRule, cases: Sequence[Case], split: str
) -> tuple[list[Case], list[str]]:
    """Returns the cases of `split`, less any test films that the model learned from, and notes."""
    notes: list[str] = []
    chosen = selection.select(cases, split, selection.rule_of(model, own_rule), notes, model)
    if split == "test":
        chosen = selection.require_unseen([model], chosen, cases, notes)
    return chosen, notes + selection.accepted_truth_notes(model, chosen) + patient_notes(cases)


def _score_checkpoints(
    run: Location, checkpoint: int | str, cases: Sequence[Case], options: ScoringOptions
) -> Scores:
    from jcxr.workflows.evaluate import checkpoints  # Models need not wait for Orbax.

    kept = checkpoints.RunCheckpoints(run)
    # All are read first, since a run that is still training deletes its older ones.
    models = {step: kept.read(step) for step in kept.choose(checkpoint)}
    chosen, notes = _choose_cases(run, kept.template.split_rule, cases, options.split)
    builder = Builder()
    if checkpoint != "all":
        ((step, model),) = models.items()
        notes.append(f"These are the scores of the checkpoint of step {step}.")
        scores = score_model(builder.predictor(model), chosen, options, notes)
        scores.summary["checkpoint"] = step
        return scores
    options = dataclasses.replace(options, pictures=False)
    return checkpoints.side_by_side(
        {
            step: score_model(builder.predictor(model), chosen, options, notes)
            for step, model in models.items()
        }
    )
