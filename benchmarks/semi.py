"""Measures how much of the gap between few masks and all of them `compact:semi` closes.

    python -m benchmarks.semi DATA/wingspan --out OUT --other DATA/nih

20 evenly spaced training films keep their masks, and two of them validate. Runs are kept in OUT, so
a second call goes on from the first. Time them on a quiet machine.
"""

import argparse
import shutil
import statistics
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jcxr
from jcxr.data.case import Case
from jcxr.data.folder import load_datasets, new_dataset
from jcxr.evaluation.statistics import describe
from jcxr.io.tables import write_table
from jcxr.reporting.text import interval

FEW, ALL = "compact, few masks", "compact, all masks"
STRUCTURES = ("lungs", "heart")


def copy_cases(folder: Path, splits: Sequence[tuple[Case, str]], *, masks: bool) -> Path:
    """Makes a data set of these cases in these splits, unless it is there."""
    if folder.exists():
        return folder
    with new_dataset(folder) as draft:
        for case, _ in splits:
            files = {"images": str(case.image)}
            files |= {f"masks/{name}": path for name, path in case.masks.items() if masks}
            for subfolder, path in files.items():
                (draft / subfolder).mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, draft / subfolder / Path(path).name)
        rows = [{"id": case.id, "patient": case.patient, "split": split} for case, split in splits]
        write_table(draft / "cases.csv", ("id", "patient", "split"), rows)
    return folder


def arms(args: argparse.Namespace) -> dict[str, tuple[str, list[Path]]]:
    """Returns each arm's config and data sets, by its name."""
    train = [case for case in load_datasets([args.data]) if case.split == "train"]
    kept = train[:: len(train) // args.masks][: args.masks]
    splits = ["train"] * (args.masks - 2) + ["val"] * 2
    few = copy_cases(args.out / "few", list(zip(kept, splits, strict=True)), masks=True)
    others = [(case, "train") for case in train if case not in kept]
    rest = copy_cases(args.out / "rest", others, masks=False)
    found = {
        FEW: ("compact", [few]),
        ALL: ("compact", [args.data]),
        "compact:semi, its other films": ("compact:semi", [few, rest]),
    }
    if args.other:
        found[f"compact:semi, {args.other.name}"] = "compact:semi", [few, args.other]
    return found


def run_once(
    spec: str, data: Sequence[Path], seed: int, workdir: Path, args: argparse.Namespace
) -> dict[str, Any]:
    """Trains and scores one run, and returns its seconds and each film's Dice by structure."""
    record = workdir.with_name(f"{workdir.name}.seconds")
    if not record.exists():
        config = jcxr.get_config(spec)
        config.seed = seed
        started = time.monotonic()
        jcxr.train(config, data=data, workdir=workdir)
        record.write_text(str(time.monotonic() - started))
    rows = jcxr.evaluate(workdir, data=[args.data], split=args.split).rows
    dice = {name: [row["dice"] for row in rows if row["structure"] == name] for name in STRUCTURES}
    return {"seconds": float(record.read_text()), **dice}


def print_table(results: Mapping[str, Sequence[Mapping[str, Any]]]) -> None:
    """Prints each arm's Dice, as a mean over seeds with an interval over films, and its time."""

    def summary(arm: str, structure: str) -> Any:
        by_seed = [run[structure] for run in results[arm]]
        dice = [statistics.mean(own) for own in zip(*by_seed, strict=True)]
        return describe({"dice": dice}, range(len(dice)))["dice"]

    for arm, runs in results.items():
        print(f"{arm}: {statistics.median(run['seconds'] for run in runs):.0f} s")
        for name in STRUCTURES:
            own, few, all_ = (summary(each, name) for each in (arm, FEW, ALL))
            closed = (own["mean"] - few["mean"]) / ((all_["mean"] - few["mean"]) or 1)
            print(f"  {name:6} Dice {interval(own)}, {closed:.0%} of the gap")


def main(argv: Sequence[str] | None = None) -> None:
    """Runs every arm with every seed, and prints the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="with lungs, hearts and a split column")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--other", type=Path, help="films without masks from another site")
    parser.add_argument("--masks", type=int, default=20, help="how many films keep theirs")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--split", default="test", choices=("val", "test"))
    args = parser.parse_args(argv)
    results = {}
    for number, (arm, (spec, data)) in enumerate(arms(args).items()):
        results[arm] = [
            run_once(spec, data, seed, args.out / f"arm{number}-seed{seed}", args)
            for seed in range(args.seeds)
        ]
    print_table(results)


if __name__ == "__main__":
    main()
