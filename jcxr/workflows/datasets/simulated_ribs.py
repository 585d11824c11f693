"""Makes pairs for bone suppression from real films: each with simulated bones, and as it was."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from jcxr.data.case import Case, subsample
from jcxr.data.folder import load_datasets, new_dataset
from jcxr.data.phantoms.ribs import add_ribs
from jcxr.errors import InputError
from jcxr.imaging.geometry import resize
from jcxr.inference.context import FilmContext
from jcxr.inference.pipeline import Pipeline
from jcxr.io.files import digest_of
from jcxr.io.masks import write_greys
from jcxr.io.reader import read
from jcxr.io.tables import write_table
from jcxr.model_files.building import Builder
from jcxr.model_files.locations import DEFAULT
from jcxr.model_files.reading import read_segmenter
from jcxr.runtime.parallel import map_films


def write_simulated_ribs(
    folder: Path, data: Sequence[Path], count: int | None, *, seed: int, size: int
) -> tuple[int, list[str]]:
    """Makes the data set `folder` from `count` of the films of `data`, or from all of them.

    Films keep their patients and splits. One whose lungs are in doubt is left out.

    Returns:
        How many pairs were written, and a message for each film that was left out.
    """
    cases = load_datasets(data)
    cases = list(subsample(count or len(cases), cases))
    lung_model = Builder().pipeline(read_segmenter(DEFAULT))
    columns = ["id", "patient", "synthetic"]
    if all(case.split for case in cases):
        columns.append("split")
    with new_dataset(folder) as draft:

        def attempt(index: int) -> str:
            try:
                _write_pair(draft, cases[index], lung_model, size, (seed, index))
            except InputError as error:
                return str(error)
            return ""

        failures = list(map_films(attempt, range(len(cases)), "Adding ribs"))
        written = [case for case, failure in zip(cases, failures, strict=True) if not failure]
        if not written:
            raise InputError(f"No film can take ribs. {failures[0]}")
        rows = [
            {"id": c.id, "patient": digest_of(c.person), "synthetic": "yes", "split": c.split}
            for c in written
        ]
        write_table(draft / "cases.csv", columns, [{k: row[k] for k in columns} for row in rows])
    return len(written), list(filter(None, failures))


def _write_pair(
    folder: Path, case: Case, lung_model: Pipeline, size: int, seed: tuple[int, int]
) -> None:
    film = read(str(case.image))
    found = lung_model.find_lungs(FilmContext(film))
    if found.flags:
        raise InputError(f"Left out {case.image}. {found.flags[0]}")
    pixels = resize(1 - film.pixels if found.negative else film.pixels, (size, size))
    lungs = resize(np.maximum(*found.lungs.values()), (size, size)) > 0.5
    with_ribs, without = add_ribs(pixels, lungs, seed)
    write_greys(folder / "images" / f"{case.id}.png", with_ribs)
    write_greys(folder / "targets" / f"{case.id}.png", without)
