"""Times each method without labels beside a plain reading of the paper, film by film in turn.

python -m benchmarks.unsupervised.speed DATA [--every 15]
"""

import argparse
import time
from pathlib import Path

import numpy as np

import jcxr
from benchmarks.films import SETS, dice, read_split
from benchmarks.unsupervised import plain
from jcxr.imaging.geometry import resize
from jcxr.model_files.locations import UNSUPERVISED
from jcxr.reporting.text import columns


def timed(function, *args):
    start = time.perf_counter()
    return function(*args), 1000 * (time.perf_counter() - start)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds the data set folders " + ", ".join(SETS))
    parser.add_argument("--every", type=int, default=15)
    args = parser.parse_args()
    films = [film for name in SETS for film, _ in read_split(args.data / name, "test")]
    models, times, agreement = {name: jcxr.load(name) for name in UNSUPERVISED}, [], []
    for film in films[:: args.every]:
        large = jcxr.Film(resize(film.pixels, (3000, 3000)))
        trimmed = film.pixels[region := models["otsu"].chain.preprocessing.region(film.pixels)]
        theirs, slow = timed(plain.segment, trimmed)
        ours = [[timed(model.predict, each) for each in (film, large)] for model in models.values()]
        times.append([[slow, np.nan], *([ms for _, ms in pair] for pair in ours)])
        agreement.append(dice(theirs, ours[1][0][0].masks["lungs"][region]))
    means = np.mean(times, axis=0)
    rows = [
        [name, f"{usual:.0f}", f"{means[0, 0] / usual:.0f}", f"{large:.0f}"]
        for name, (usual, large) in zip(["plain reading", *models], means, strict=True)
    ]
    print(columns([["", "ms", "times the plain reading", "ms at 3,000 pixels"], *rows]))
    print(f"{len(times)} films. Dice of the plain reading with unsupervised:paper:", end=" ")
    print(f"mean {np.mean(agreement):.4f}, least {min(agreement):.4f}.")


if __name__ == "__main__":
    main()
