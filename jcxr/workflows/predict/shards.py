"""Splits one batch of predictions among several jobs, and merges what they find.

A finished shard leaves `shards/<batch>-<index>-of-<count>.json`. `<batch>` stands for the model,
the flags and the list of films, so that only shards which belong together are merged.
"""

import dataclasses
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from jcxr.errors import InputError, JcxrError
from jcxr.io.files import digest_of, require_folder, write_text
from jcxr.io.output_folder import OutputFolder
from jcxr.workflows.predict import migrations, results_folder
from jcxr.workflows.predict.film_outputs import ResultsSchema
from jcxr.workflows.predict.publishing import (
    BatchResult,
    ReportPictures,
    Row,
    current_rows,
    publish,
)

FOLDER = "shards"

_NAME = re.compile(r"([0-9a-f]{16})-(\d+)-of-(\d+)\.json")


class Shard(NamedTuple):
    """Names one part of a batch: part `number`, from 0, `of` so many."""

    number: int
    of: int

    def holds(self, name: str) -> bool:
        """Says whether the film with this id is in this shard. That lasts as the archive grows."""
        return int(digest_of(name), 16) % self.of == self.number

    def __str__(self) -> str:
        return f"{self.number}-of-{self.of}"


class ShardResult(NamedTuple):
    """Holds the results of one shard.

    Attributes:
        rows: of its own films.
        shards_done, shards: how many have finished, of how many.
        merged: the results of the whole batch, if this shard was the last to finish.
    """

    schema: ResultsSchema
    rows: Sequence[Row]
    shards_done: int
    shards: int
    merged: BatchResult | None


class ShardRecord:
    """Writes what one shard leaves for the merge.

    Args:
        job: a digest of the model and the flags.
        names: the ids of all the films of the batch, in order.

    Attributes:
        batch: a digest that all shards of the batch share.
        file: the name of the record.
    """

    def __init__(self, job: str, names: Sequence[str], shard: Shard) -> None:
        self._names = names
        self.shard = shard
        self.batch = digest_of((job, names, shard.of))
        self.file = f"{self.batch}-{shard}.json"

    def finish(
        self,
        out: OutputFolder,
        schema: ResultsSchema,
        rows: Sequence[Row],
        pictures: ReportPictures,
    ) -> ShardResult:
        """Writes the record and, if it is the last of the batch, merges them all."""
        index_of = {name: index for index, name in enumerate(self._names)}
        content = {
            "form": dataclasses.asdict(schema),
            "rows": [(index_of[row["id"]], row) for row in rows],
            "pictures": pictures.by_id(),
        }
        write_text(out.path / FOLDER / self.file, json.dumps(content))
        paths = _paths(out.path, self.batch, self.shard.of)
        with out.exclusively():  # A shard that starts again must not remove its record meanwhile.
            done = sum(path.exists() for path in paths)
            merged = publish(out, *_read(paths)) if done == len(paths) else None
        return ShardResult(schema, current_rows(out, schema, rows), done, len(paths), merged)


def merge(folder: Path) -> BatchResult:
    """Writes the table and the report of the batch whose shard finished last."""
    require_folder(folder)
    found = sorted(_records(folder).items(), key=lambda item: item[0].stat().st_mtime_ns)
    if not found:
        raise InputError(f"{folder} holds no finished shard. Give the --out of `predict --shard`.")
    batch, _, count = found[-1][1].groups()
    paths = _paths(folder, batch, int(count))
    if missing := [str(index) for index, path in enumerate(paths) if not path.exists()]:
        raise JcxrError(
            f"Of the {count} shards in {folder}, these are not done, or had other films, flags or "
            f"another model: {','.join(missing)}. Run them again."
        )
    schema, rows, pictures = _read(paths)
    with results_folder.claim(folder, schema) as out:
        return publish(out, schema, rows, pictures)


def remove_outdated(out: Path, starting: ShardRecord | None) -> None:
    """Removes the records that a job outdates: its own shard's, and those of other batches."""
    for path, match in _records(out).items():
        if not starting or match[1] != starting.batch or path.name == starting.file:
            path.unlink(missing_ok=True)


def _records(out: Path) -> dict[Path, re.Match[str]]:
    """Finds the records in a results folder, each with the parts of its name."""
    matches = {path: _NAME.fullmatch(path.name) for path in (out / FOLDER).glob("*")}
    return {path: match for path, match in matches.items() if match}


def _paths(out: Path, batch: str, count: int) -> list[Path]:
    return [out / FOLDER / f"{batch}-{Shard(index, count)}.json" for index in range(count)]


def _read(paths: Sequence[Path]) -> tuple[ResultsSchema, list[Row], ReportPictures]:
    """Reads the records of a batch, and puts their rows back in order."""
    rows: dict[int, Row] = {}
    pictures = None
    for path in paths:
        try:
            content = json.loads(path.read_text())
        except ValueError:
            raise JcxrError(f"{path} is damaged. Run that shard again.") from None
        schema = ResultsSchema(**migrations.upgrade_schema(content["form"]))
        pictures = pictures or ReportPictures(path.parents[1], schema.lesions)
        for index, row in content["rows"]:
            rows[index] = row
            pictures.offer(row, content["pictures"].get(row["id"]))
    assert pictures, "There is at least one shard."
    return schema, [rows[index] for index in sorted(rows)], pictures
