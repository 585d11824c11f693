"""Pairs for bone suppression from real films: each with simulated bones, and as it was."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from jcxr.data.case import Case, subsample
from jcxr.data.folder import load_datasets, new_dataset
from jcxr.data.phantoms.ribs import add_ribs
from jcxr.errors import InputError
from jcxr.imaging.geometry import resize
from jcxr.inference.preprocessor import FilmContext
from jcxr.io.files import digest_of
from jcxr.io.masks import write_greys
from jcxr.io.reader import read
from jcxr.io.tables import write_table
from jcxr.model_files.loading import Builder, read_segmenter
from jcxr.model_files.locations import DEFAULT
from jcxr.runtime.parallel import map_films
from jcxr.workflows.outcome import Outcome


def write_ribbed(
    folder: Path, data: Sequence[Path], count: int | None, *, seed: int, size: int
) -> Outcome:
    """Films keep their patients and splits. One whose lungs are in doubt is left out."""
    cases = load_datasets(data)
    cases = list(subsample(count or len(cases), cases))
    lung_model = Builder().segmenter(read_segmenter(DEFAULT))
    splits = all(case.split for case in cases)
    with new_dataset(folder) as draft:

        def write(numbered: tuple[int, Case]) -> dict[str, object] | str:
            index, case = numbered
            try:
                film = read(str(case.image))
            except InputError as error:
                return str(error)
            chest = lung_model.find_chest(FilmContext(film))
            if chest.flags:
                return f"Left out {case.image}. {chest.flags[0]}"
            pixels = resize(1 - film.pixels if chest.negative else film.pixels, (size, size))
            lungs = resize(np.maximum(*chest.lungs.values()), (size, size)) > 0.5
            pair = add_ribs(pixels, lungs, (seed, index))
            for kind, picture in zip(("images", "targets"), pair, strict=True):
                write_greys(draft / kind / f"{case.id}.png", picture)
            row = {"id": case.id, "patient": digest_of(case.person), "synthetic": "yes"}
            return {**row, **({"split": case.split} if splits else {})}

        results = list(map_films(write, list(enumerate(cases)), "Adding ribs"))
        rows = [result for result in results if isinstance(result, dict)]
        failures = [result for result in results if isinstance(result, str)]
        if not rows:
            raise InputError(f"No film can take ribs. {failures[0]}")
        write_table(draft / "cases.csv", list(rows[0]), rows)
    return Outcome(f"Wrote {len(rows)} films with simulated ribs to {folder}.", failures)
