"""The paper's table, in Markdown, for each method without labels and for the bundled model.

python -m benchmarks.unsupervised.table DATA [--split test]
"""

import argparse
import dataclasses
from pathlib import Path

import jcxr
from benchmarks.films import SETS
from jcxr.data.folder import load_datasets
from jcxr.evaluation.scoring import summarise
from jcxr.model_files.locations import DEFAULT, UNSUPERVISED
from jcxr.workflows.evaluate.job import run_segmenter
from jcxr.workflows.evaluate.scoring import ScoringOptions

METRICS = {"jaccard": "overlap", "accuracy": "accuracy", "dice": "F-score"}
METRICS |= {"precision": "precision", "recall": "sensitivity", "specificity": "specificity"}


def cases_of(folder, split):
    """All of Hannover's bedside films, whose one mask stands in for that of the lungs."""
    cases = load_datasets([folder])
    if folder.name != "hannover":
        return [case for case in cases if case.split == split and "lungs" in case.labelled]
    bedside = [case for case in cases if "AP" in case.columns["view"]]
    return [dataclasses.replace(c, masks={"lungs": c.masks["lungs_with_heart"]}) for c in bedside]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--split", default="test")
    args = parser.parse_args()
    models = {name: jcxr.load(name) for name in (*UNSUPERVISED, DEFAULT)}
    for name in (*SETS, "hannover"):
        cases = cases_of(args.data / name, args.split)
        print(
            f"\n| {name.title()}, {len(cases)} films | {' | '.join(METRICS.values())} | flagged |"
        )
        print("| --- " * (len(METRICS) + 2) + "|")
        for label, model in models.items():
            flags = []

            def note(case, scene, truth, model=model, flags=flags):
                flags.append(bool(model.examine(scene).flags))

            scores = run_segmenter(model, cases, ScoringOptions(), also=note).scores
            lungs = summarise(scores)["structures"]["lungs"]
            cell = "{mean:.3f} ± {std:.3f} ({min:.2f} to {max:.2f})"
            cells = " | ".join(cell.format(**lungs[metric]) for metric in METRICS)
            print(f"| `{label}` | {cells} | {sum(flags)} |", flush=True)


if __name__ == "__main__":
    main()
