"""Guards a results folder, which holds the predictions of one set of films, one job at a time."""

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from jcxr.errors import InputError
from jcxr.io.formats import ENSEMBLE, RESULTS, RUN, STUDY
from jcxr.io.output_folder import OutputFolder
from jcxr.io.own_folders import OUTPUT_FOLDERS, RESULTS_TABLE, is_results_folder
from jcxr.io.tables import round_trip_cell
from jcxr.workflows.predict import migrations, results_table
from jcxr.workflows.predict.film_outputs import ResultsSchema

REPORT = "report.html"

_OF_OTHER_WORK = (*OUTPUT_FOLDERS, RESULTS_TABLE, REPORT, RUN.file, STUDY.file, ENSEMBLE.file)


def check(folder: Path) -> None:
    """Refuses a folder that holds other work where predictions would go."""
    # Looked at first, since another shard may claim the folder at any moment.
    is_occupied = folder.is_file() or any((folder / name).exists() for name in _OF_OTHER_WORK)
    if is_occupied and not is_results_folder(folder):
        raise InputError(
            f"{folder} holds other work, which this would overwrite. Choose a new --out."
        )


@contextlib.contextmanager
def claim(
    folder: Path, schema: ResultsSchema, job: str = "", part: str = ""
) -> Iterator[OutputFolder]:
    """Holds a results folder, in the present format. See `OutputFolder.claimed` for shards."""
    out = OutputFolder(folder)
    with out.claimed(job, part):
        with out.exclusively():
            check(folder)
            if not RESULTS.read(folder):
                migrations.upgrade(out, schema)
                RESULTS.write(folder)
            out.require_replaceable([REPORT])
        yield out


def require_same_films(out: OutputFolder, inputs: Mapping[str, str], paths: Sequence[Path]) -> None:
    """Refuses a folder with results that a batch of `inputs`, by id, would drop from its table.

    A row may go if its file still lies in one of the given `paths`, and is known to be no film.
    """
    files = {round_trip_cell(name): round_trip_cell(file) for name, file in inputs.items()}
    films, roots = set(files.values()), tuple(os.path.abspath(path) + os.sep for path in paths)
    for row in results_table.own_rows(out):
        name, file = row["id"], row["file"]
        if row["status"] == "failed" or files.get(name) == file:
            continue
        if name in files or file in films or not (file.startswith(roots) and os.path.exists(file)):
            raise InputError(
                f"{out.path} holds results of other films, such as {name}. Choose a new --out."
            )
