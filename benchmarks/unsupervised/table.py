"""Prints the paper's table in Markdown, for each method without labels.

python -m benchmarks.unsupervised.table DATA [--split test]
"""

import argparse
import dataclasses
from collections.abc import Sequence
from pathlib import Path

import jcxr
from benchmarks.films import SETS
from jcxr.data.case import Case
from jcxr.data.folder import load_datasets
from jcxr.evaluation.scoring import summarise
from jcxr.imaging.structures import Masks
from jcxr.inference.context import FilmContext
from jcxr.inference.pipeline import Pipeline
from jcxr.model_files.locations import UNSUPERVISED
from jcxr.workflows.evaluate.models import score_pipeline
from jcxr.workflows.evaluate.scoring import ScoringOptions

METRICS = {"jaccard": "overlap", "accuracy": "accuracy", "dice": "F-score"}
METRICS |= {"precision": "precision", "recall": "sensitivity", "specificity": "specificity"}


def cases_of(folder: Path, split: str) -> list[Case]:
    """Returns the cases of a split that have masks of the lungs.

    Of Hannover it returns all the bedside films, whose one mask stands in for that of the lungs.
    """
    cases = load_datasets([folder])
    if folder.name != "hannover":
        return [case for case in cases if case.split == split and "lungs" in case.labelled]
    bedside = [case for case in cases if "AP" in case.columns["view"]]
    return [dataclasses.replace(c, masks={"lungs": c.masks["lungs_with_heart"]}) for c in bedside]


def score(model: "jcxr.Model[jcxr.Prediction]", cases: Sequence[Case]) -> list[str]:
    """Returns a model's cells: each of `METRICS` for the lungs, and the number of flagged films."""
    pipeline = model.compiled()
    assert isinstance(pipeline, Pipeline)
    flagged = []

    def note_flags(case: Case, context: FilmContext, truth: Masks) -> None:
        flagged.append(bool(pipeline.predict(context).flags))

    scored = score_pipeline(pipeline, cases, ScoringOptions(), after_each=note_flags)
    lungs = summarise(scored.scores)["structures"]["lungs"]
    cell = "{mean:.3f} ± {std:.3f} ({min:.2f} to {max:.2f})"
    return [*(cell.format(**lungs[metric]) for metric in METRICS), str(sum(flagged))]


def main(argv: Sequence[str] | None = None) -> None:
    """Prints a table for each data set, with a row for each model."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--split", default="test")
    parser.add_argument("--sets", nargs="+", default=[*SETS, "hannover"], help="folders in DATA")
    args = parser.parse_args(argv)
    models = {name: jcxr.load(name) for name in UNSUPERVISED}
    for name in args.sets:
        cases = cases_of(args.data / name, args.split)
        titles = " | ".join(METRICS.values())
        print(f"\n| {name.title()}, {len(cases)} films | {titles} | flagged |")
        print("| --- " * (len(METRICS) + 2) + "|")
        for label, model in models.items():
            print(f"| `{label}` | {' | '.join(score(model, cases))} |", flush=True)


if __name__ == "__main__":
    main()
