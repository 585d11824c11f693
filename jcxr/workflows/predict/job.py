"""Segments a batch of films into a results folder: masks, CTRs and a report."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from jcxr.io.output_folder import OutputFolder
from jcxr.model_files.locations import Location
from jcxr.runtime.parallel import map_films
from jcxr.workflows.predict import journal, publishing, results_folder, shards
from jcxr.workflows.predict.film_processor import FilmProcessor, OutputOptions
from jcxr.workflows.predict.inputs import find_inputs, listed_facts
from jcxr.workflows.predict.journal import JournalEntry
from jcxr.workflows.predict.publishing import BatchResult, ReportPictures
from jcxr.workflows.predict.shards import Shard, ShardRecord, ShardResult

logger = logging.getLogger(__name__)


def predict(
    paths: Sequence[Path],
    out: Path,
    model: Location,
    options: OutputOptions,
    shard: Shard | None = None,
) -> BatchResult | ShardResult:
    """Segments the films in `paths` into the folder `out`. A second call resumes.

    A film that cannot be done gets a `failed` row, and the rest go on.

    Args:
        paths: files, DICOMDIRs, and folders to search.
        shard: the only part of the films to do, while other jobs do the other parts.
    """
    all_inputs = find_inputs(paths)
    results_folder.check(out)
    inputs = {name: file for name, file in all_inputs.items() if not shard or shard.holds(name)}
    listed = listed_facts(paths, all_inputs.values())
    processor = FilmProcessor(inputs, listed, model, options)
    pictures = ReportPictures(out, processor.schema.lesions)
    record = ShardRecord(processor.job, list(all_inputs), shard) if shard else None
    job, part = (record.batch, str(shard)) if record else ("", "")
    with results_folder.claim(out, processor.schema, job, part) as folder:
        results_folder.require_same_films(folder, all_inputs, paths)
        rows = _process_films(processor, folder, pictures, all_inputs, record)
        if record:
            return record.finish(folder, processor.schema, rows, pictures)
        return publishing.publish(folder, processor.schema, rows, pictures)


def _process_films(
    processor: FilmProcessor,
    out: OutputFolder,
    pictures: ReportPictures,
    all_inputs: Mapping[str, str],
    record: ShardRecord | None,
) -> list[dict[str, Any]]:
    """Does those of the processor's films that are not done, and returns the rows of all."""
    done: dict[str, JournalEntry] = {}
    earlier_films: dict[str, str] = {}

    def add(entry: JournalEntry) -> None:
        done[entry.row["id"]] = entry._replace(picture=None)
        pictures.offer(entry.row, entry.picture)

    def rows(names: Iterable[str]) -> list[dict[str, Any]]:
        """Returns the row of each film. One that is not done has only its id and its file."""
        return [done[n].row if n in done else {"id": n, "file": all_inputs[n]} for n in names]

    def process(name: str) -> JournalEntry:
        return processor.process(out, name, earlier_films.get(name, ""), pictures.wants)

    for entry in journal.entries(out.path):
        name = entry.row["id"]
        earlier_films[name] = entry.film
        if (
            name not in done
            and processor.is_current(out, entry)
            and journal.has_outputs(out.path, entry)
        ):
            add(entry)
    if done:
        logger.info("%d of %d films are done already.", len(done), len(processor.inputs))
    with out.exclusively():
        # This lists the films, so that the same command is accepted after a kill.
        publishing.write_rows(out, processor.schema, rows(all_inputs))
        shards.remove_outdated(out.path, record)
        out.remove(results_folder.REPORT)

    drawn = pictures.by_id()
    kept = (entry._replace(picture=drawn.get(name)) for name, entry in done.items())
    pending = [name for name in processor.inputs if name not in done]
    shard = str(record.shard) if record else ""
    try:
        with journal.recording(out.path, processor.job, shard, kept) as append:
            for entry in map_films(process, pending, "Segmenting"):
                add(entry)
                append(entry)
    except BaseException:
        publishing.write_rows(out, processor.schema, rows(all_inputs))
        raise
    return rows(processor.inputs)
