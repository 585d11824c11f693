"""Times each method without labels beside a plain reading of the paper, film by film in turn.

python -m benchmarks.unsupervised.speed DATA [--every 15]
"""

import argparse
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import jcxr
from benchmarks.films import SETS, dice, read_split
from benchmarks.unsupervised import plain
from jcxr.cli.output import aligned
from jcxr.imaging.geometry import resize
from jcxr.inference.pipeline import Pipeline
from jcxr.model_files.locations import UNSUPERVISED


def timed[T](function: Callable[[Any], T], argument: object) -> tuple[T, float]:
    """Returns the result of one call, and its milliseconds."""
    start = time.perf_counter()
    return function(argument), 1000 * (time.perf_counter() - start)


def main(argv: Sequence[str] | None = None) -> None:
    """Prints each method's mean times, and how closely the two readings of the paper agree."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds the data set folders " + ", ".join(SETS))
    parser.add_argument("--every", type=int, default=15)
    parser.add_argument("--side", type=int, default=3000, help="of the large copy of each film")
    args = parser.parse_args(argv)
    films = [film for name in SETS for film, _ in read_split(args.data / name, "test")]
    models = {name: jcxr.load(name) for name in UNSUPERVISED}
    pipelines = {name: model.compiled() for name, model in models.items()}  # Before any timing.
    paper = pipelines["unsupervised:paper"]
    assert isinstance(paper, Pipeline)

    # For each film, the milliseconds at its own size and enlarged.
    times: dict[str, list[tuple[float, float]]] = {name: [] for name in ("plain reading", *models)}
    agreement = []
    for film in films[:: args.every]:
        large = jcxr.Film(resize(film.pixels, (args.side, args.side)))
        region = paper.preprocessor.preprocessing.region(film.pixels)
        plain_lungs, plain_ms = timed(plain.segment, film.pixels[region])
        times["plain reading"].append((plain_ms, np.nan))
        for name, model in models.items():
            result, usual_ms = timed(model.predict, film)
            _, large_ms = timed(model.predict, large)
            times[name].append((usual_ms, large_ms))
            if name == "unsupervised:paper":
                agreement.append(dice(plain_lungs, result.masks["lungs"][region]))

    means = {name: np.mean(own, axis=0) for name, own in times.items()}
    plain_ms = means["plain reading"][0]
    rows = [["", "ms", "times the plain reading", f"ms at {args.side:,} pixels"]]
    for name, (usual_ms, large_ms) in means.items():
        rows.append([name, f"{usual_ms:.0f}", f"{plain_ms / usual_ms:.0f}", f"{large_ms:.0f}"])
    print(*aligned(rows), sep="\n")
    print(f"{len(agreement)} films. Dice of the plain reading with unsupervised:paper:", end=" ")
    print(f"mean {np.mean(agreement):.4f}, least {min(agreement):.4f}.")


if __name__ == "__main__":
    main()
