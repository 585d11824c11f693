"""One batch of predictions in several jobs, and the merging of what they find.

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
from jcxr.imaging.kinds import lesions_of_version_4
from jcxr.io.files import digest_of, require_folder, write_text
from jcxr.io.output_folder import OutputFolder
from jcxr.workflows.outcome import Outcome
from jcxr.workflows.predict import findings, results_folder
from jcxr.workflows.predict.film_outputs import Form
from jcxr.workflows.predict.findings import Pictures, Row
from jcxr.workflows.predict.kept_files import reconcile

FOLDER = "shards"

_NAME = re.compile(r"([0-9a-f]{16})-(\d+)-of-(\d+)\.json")


class Shard(NamedTuple):
    number: int
    of: int

    def holds(self, name: str) -> bool:
        """A film stays in its shard as the archive grows."""
        return int(digest_of(name), 16) % self.of == self.number

    def __str__(self) -> str:
        return f"{self.number}-of-{self.of}"


class ShardRecord:
    """What one shard of the batch of `names` leaves for the merge."""

    def __init__(self, job: str, names: Sequence[str], shard: Shard) -> None:
        self._names, self._shard = names, shard
        self.batch = digest_of((job, names, shard.of))
        self.file = f"{self.batch}-{shard}.json"

    def finish(
        self, out: OutputFolder, form: Form, rows: Sequence[Row], pictures: Pictures
    ) -> Outcome:
        """The last shard to finish merges them all. Each answers for its own failed films."""
        places = {name: place for place, name in enumerate(self._names)}
        content = {
            "form": dataclasses.asdict(form),
            "rows": [(places[row["id"]], row) for row in rows],
            "pictures": pictures.by_id(),
        }
        write_text(out.path / FOLDER / self.file, json.dumps(content))
        paths = _paths(out.path, self.batch, self._shard.of)
        with out.exclusively():  # Or a shard that starts again might remove its record meanwhile.
            done = sum(path.exists() for path in paths)
            ending = (
                f" {done} of {len(paths)} shards are done. The last writes the table and report."
            )
            if done == len(paths):
                ending = f"\nAll shards:\n{findings.publish(out, *_read(paths)).text}"
        return findings.outcome(form, [reconcile(out, form, row) for row in rows], ending)


def merge(folder: Path) -> Outcome:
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
    form, rows, pictures = _read(paths)
    with results_folder.claim(folder, form) as out:
        return findings.publish(out, form, rows, pictures)


def forget(out: Path, starting: ShardRecord | None) -> None:
    """Removes the records that a job outdates: its own shard's, and those of other batches."""
    for path, match in _records(out).items():
        if not starting or match[1] != starting.batch or path.name == starting.file:
            path.unlink(missing_ok=True)


def _records(out: Path) -> dict[Path, re.Match[str]]:
    return {p: match for p in (out / FOLDER).glob("*") if (match := _NAME.fullmatch(p.name))}


def _paths(out: Path, batch: str, count: int) -> list[Path]:
    return [out / FOLDER / f"{batch}-{Shard(index, count)}.json" for index in range(count)]


def _read(paths: Sequence[Path]) -> tuple[Form, list[Row], Pictures]:
    rows: dict[int, Row] = {}
    pictures = None
    for path in paths:
        try:
            content = json.loads(path.read_text())
        except ValueError:
            raise JcxrError(f"{path} is damaged. Run that shard again.") from None
        lesions = lesions_of_version_4(content["form"]["structures"])  # Version 1 lists none.
        form = Form(**{"lesions": lesions, **content["form"]})
        pictures = pictures or Pictures(form.lesions)
        for place, row in content["rows"]:
            rows[place] = row
            pictures.offer(row, content["pictures"].get(row["id"]))
    assert pictures, "There is at least one shard."
    return form, [rows[place] for place in sorted(rows)], pictures
