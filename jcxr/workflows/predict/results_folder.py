"""Guards a results folder, which holds the predictions of one set of films, one job at a time."""

import contextlib
import dataclasses
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from jcxr.errors import InputError
from jcxr.io import mask_table
from jcxr.io.formats import ENSEMBLE, RESULTS, RUN, STUDY
from jcxr.io.output_folder import OutputFolder
from jcxr.io.own_folders import OUTPUT_FOLDERS, RESULTS_TABLE, is_results_folder
from jcxr.io.tables import round_trip_cell, unescaped
from jcxr.workflows.predict import journal, migrations, results_table
from jcxr.workflows.predict.film_outputs import ResultsSchema
from jcxr.workflows.predict.inputs import is_dicomdir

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
            out.require_replaceable(
                [REPORT, *([mask_table.FILE_NAME] if schema.mask_table else [])]
            )
            RESULTS.write(folder, {"schema": dataclasses.asdict(schema)})
        yield out


class StoredBatch(NamedTuple):
    """Holds a results folder's batch, as `predict` left it.

    Attributes:
        entries: of the films that are done, in the table's order. Their rows are the model's.
        rows: those, among the rows of the films that are still to do.
    """

    schema: ResultsSchema
    entries: list[journal.JournalEntry]
    rows: list[dict[str, Any]]


def read_batch(out: OutputFolder) -> StoredBatch:
    """Reads the model's results from a folder that `predict` has written.

    Raises:
        InputError: if it is no such folder, or is of a format that lacks what a review needs.
    """
    if not out.path.is_dir() or not is_results_folder(out.path):
        raise InputError(f"{out.path} holds no results. Give the --out of `jcxr predict`.")
    schema = RESULTS.read(out.path).get("schema")
    done = {round_trip_cell(entry.row["id"]): entry for entry in journal.entries(out.path)}
    if not schema or any(journal.FACTS not in entry.row for entry in done.values()):
        raise InputError(
            f"{out.path} is from an earlier jcxr, or has lost its hidden files. Run its "
            "`jcxr predict` again, which keeps all your work."
        )
    table = {row["id"]: row for row in results_table.own_rows(out)}
    rows = [
        done[name].row if name in done else {key: unescaped(row[key]) for key in ("id", "file")}
        for name, row in table.items()
    ]
    return StoredBatch(ResultsSchema(**schema), [done[n] for n in table if n in done], rows)


def require_same_films(out: OutputFolder, inputs: Mapping[str, str], paths: Sequence[Path]) -> None:
    """Refuses a folder with results that a batch of `inputs`, by id, would drop from its table.

    A row may go if its file still lies in one of the given `paths`, and is known to be no film.
    """
    files = {round_trip_cell(name): round_trip_cell(file) for name, file in inputs.items()}
    folders = (path.parent if is_dicomdir(path) else path for path in paths)
    films, roots = set(files.values()), tuple(os.path.abspath(path) + os.sep for path in folders)
    for row in results_table.own_rows(out):
        name, file = row["id"], row["file"]
        if row["status"] in ("failed", "skipped") or files.get(name) == file:
            continue
        if name not in files and file.startswith(roots) and not os.path.exists(file):
            raise InputError(
                f"{out.path} holds results of {file}, which is missing. Put it back, or choose a "
                "new --out."
            )
        if name in files or file in films or not (file.startswith(roots) and os.path.exists(file)):
            raise InputError(
                f"{out.path} holds results of other films, such as {name}. Choose a new --out."
            )
