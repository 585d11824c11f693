"""Prints the model card's tables on CTRs, views and flags, as Markdown.

python -m benchmarks.clinical DATA [--split val] [--model MODEL]
"""

import argparse
import collections
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

import jcxr
from benchmarks.clinical.copies import SPOILS, without_text
from benchmarks.films import load_film
from jcxr.data.case import Case
from jcxr.data.folder import load_datasets
from jcxr.evaluation import ctr
from jcxr.io.tables import load_table
from jcxr.runtime.parallel import map_in_order

_BORDERS = Path(__file__).parents[2] / "annotations/nih_borders.csv"
_FAR_OFF = 0.05
_AGES = {"under 18": 18, "18 to 39": 40, "40 to 64": 65, "65 or over": 1000}

type Model = jcxr.Model[jcxr.Prediction]


class Result(NamedTuple):
    """Holds what a model says of one film, which it is shown with no header.

    Attributes:
        reference: the film's true CTR, if it is known.
        view_without_text: the view of a copy whose burned-in words are blacked out.
    """

    case: Case
    reference: float | None
    ctr: float | None
    interval: tuple[float, float] | None
    flag: str
    view: str
    view_without_text: str = ""


def summarise(case: Case, found: jcxr.Prediction, reference: float | None) -> Result:
    """Keeps the few facts of a prediction that the tables need."""
    flag = re.sub(r"\d[\d.]*\d", "N", " ".join(found.flags))
    return Result(case, reference, found.ctr, found.ctr_interval, flag, found.view)


def predict(model: Model, cases: Sequence[Case], *, hide_text: bool = False) -> list[Result]:
    """Predicts each case. Its reference is the table's, that of its masks, or the marked one."""
    marked = {row["id"]: float(row["ctr"]) for row in load_table(_BORDERS).rows.values()}

    def result(case: Case) -> Result:
        film, truth = load_film(case)
        found, measured = model.predict(film.pixels), ctr.measure(truth)
        own = summarise(
            case, found, case.ctr or (measured.ctr if measured else marked.get(case.id))
        )
        if not hide_text:
            return own
        lungs = found.masks.get("lungs_with_heart", found.masks["lungs"])
        return own._replace(view_without_text=model.predict(without_text(film.pixels, lungs)).view)

    return list(map_in_order(result, cases))


def predict_copies(model: Model, cases: Sequence[Case], kind: str) -> list[Result]:
    """Predicts a spoiled copy of each case. Its reference is the model's CTR of the sound film."""

    def result(index: int) -> Result:
        film, truth = load_film(cases[index])
        copy = SPOILS[kind](film.pixels, truth, np.random.default_rng([index, *kind.encode()]))
        sound = model.predict(film).estimate.measurement
        return summarise(cases[index], model.predict(copy), sound.ctr if sound else None)

    return list(map_in_order(result, range(len(cases))))


def share(values: Iterable[bool]) -> str:
    """Formats how many of `values` are true."""
    values = list(values)
    return f"{sum(values)} ({np.mean(values):.0%})" if values else ""


def error_cells(results: Sequence[Result]) -> list[object]:
    """Returns the films, those measured, their mean and largest error, and those far off."""
    errors = [abs(r.ctr - r.reference) for r in results if r.ctr and r.reference]
    figures = [f"{np.mean(errors):.4f}", f"{max(errors):.3f}"] if errors else ["", ""]
    far_off = sum(error > _FAR_OFF for error in errors)
    return [len(results), share(bool(r.ctr) for r in results), *figures, far_off]


def interval_cells(results: Sequence[Result]) -> list[object]:
    """Returns how many intervals hold their reference, and their median half-width."""
    known = [(r.interval, r.reference) for r in results if r.interval and r.reference]
    if not known:
        return ["", ""]
    half_width = np.median([(high - low) / 2 for (low, high), _ in known])
    return [share(low <= true <= high for (low, high), true in known), f"{half_width:.3f}"]


def view_cells(results: Sequence[Result]) -> list[object]:
    """Returns the films, those measured, and those whose view is right, unclear, and right bare."""
    return [
        len(results),
        share(bool(r.ctr) for r in results),
        share(r.view == r.case.view for r in results),
        sum(r.view == "UNCLEAR" for r in results),
        share(r.view_without_text == r.case.view for r in results),
    ]


def nih_groups(results: Sequence[Result]) -> dict[str, list[Result]]:
    """Groups NIH's films by view, by sex and by age."""
    groups = collections.defaultdict(list)
    for result in results:
        columns = result.case.columns
        age = next(name for name, limit in _AGES.items() if int(columns["age"]) < limit)
        for name in (result.case.view, {"F": "female", "M": "male"}[columns["sex"]], age):
            groups[name].append(result)
    order = ("PA", "AP", "female", "male", *_AGES)
    return {f"NIH, {name}": groups[name] for name in order if name in groups}


def print_table(header: Sequence[str], rows: dict[str, list[object]]) -> None:
    """Prints a Markdown table, with each row's key as its first cell."""
    lines = [header, ["---"] * len(header), *([name, *row] for name, row in rows.items())]
    print(*("| " + " | ".join(map(str, line)) + " |" for line in lines), "", sep="\n", flush=True)


def main(argv: Sequence[str] | None = None) -> None:
    """Prints the CTR's errors and intervals, the views, the spoiled copies and the flags."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--split", default="test")
    parser.add_argument("--model", default="default")
    parser.add_argument("--limit", type=int, help="the most films of each set; default: all")
    args = parser.parse_args(argv)
    model: Model = jcxr.load(args.model)

    def cases(name: str, split: str = args.split) -> list[Case]:
        return [c for c in load_datasets([args.data / name]) if c.split == split][: args.limit]

    sets = {name: predict(model, cases(name)) for name in ("wingspan", "clinic", "not_frontal")}
    for name in ("nih", "hannover", "children"):
        sets[name] = predict(model, cases(name), hide_text=True)

    hard = sets["nih"] if args.split == "val" else predict(model, cases("nih", "val"))
    hard = [result for result in hard if result.reference]
    known = {name: [r for r in sets[name] if r.reference] for name in ("clinic", "wingspan")}
    known |= {"NIH's hard val films": hard} | nih_groups(hard)
    errors = ["films", "measured", "mean error", "largest", f"over {_FAR_OFF}"]
    rows = {name: error_cells(own) + interval_cells(own) for name, own in known.items() if own}
    print_table(["", *errors, "reference in the interval", "median half-width"], rows)

    views = nih_groups(sets["nih"]) | {name: sets[name] for name in ("hannover", "children")}
    header = ["", "films", "measured", "view right", "view unclear", "right with text covered"]
    print_table(header, {name: view_cells(own) for name, own in views.items()})

    copies = {kind: predict_copies(model, cases("wingspan"), kind) for kind in SPOILS}
    print_table(["copy", *errors], {kind: error_cells(own) for kind, own in copies.items()})

    flags = {
        name: collections.Counter(r.flag for r in own) for name, own in (sets | copies).items()
    }
    for name, counts in flags.items():
        print(
            f"{name}:", *(f"{n} x {flag or 'ok'}" for flag, n in counts.most_common()), sep="\n  "
        )


if __name__ == "__main__":
    main()
