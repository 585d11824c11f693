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
from jcxr.io.files import digest_of, require_folder, write_text
from jcxr.workflows import findings
from jcxr.workflows.findings import Form, Pictures, Row
from jcxr.workflows.outcome import Outcome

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


class Record:
    """What one shard of the batch of `names` leaves for the merge."""

    def __init__(self, out: Path, job: str, names: Sequence[str], shard: Shard) -> None:
        self._out, self._names, self._shard = out, names, shard
        self.batch = digest_of((job, names, shard.of))
        self._path = out / FOLDER / f"{self.batch}-{shard}.json"
        self._path.unlink(missing_ok=True)

    def finish(self, form: Form, rows: Sequence[Row], pictures: Pictures) -> Outcome:
        """The last shard to finish merges them all. Each answers for its own failed films."""
        places = {name: place for place, name in enumerate(self._names)}
        content = {
            "form": dataclasses.asdict(form),
            "rows": [(places[row["id"]], row) for row in rows],
            "pictures": pictures.by_id(),
        }
        write_text(self._path, json.dumps(content))
        paths = _paths(self._out, self.batch, self._shard.of)
        done = sum(path.exists() for path in paths)
        ending = f" {done} of {len(paths)} shards are done. The last writes the table and report."
        if done == len(paths):
            ending = f"\nAll shards:\n{_merge(self._out, paths).text}"
        return findings.outcome(form, rows, ending)


def merge(out: Path) -> Outcome:
    """Writes the table and the report of the batch whose shard finished last."""
    require_folder(out)
    found = sorted(_records(out).items(), key=lambda item: item[0].stat().st_mtime_ns)
    if not found:
        raise InputError(f"{out} holds no finished shard. Give the --out of `predict --shard`.")
    batch, _, count = found[-1][1].groups()
    paths = _paths(out, batch, int(count))
    if missing := [str(index) for index, path in enumerate(paths) if not path.exists()]:
        raise JcxrError(
            f"Of the {count} shards in {out}, these are not done, or had other films, flags or "
            f"another model: {','.join(missing)}. Run them again."
        )
    return _merge(out, paths)


def forget(out: Path, but: Record | None) -> None:
    """Removes the records of other batches, whose masks are about to be replaced."""
    for path, match in _records(out).items():
        if not but or match[1] != but.batch:
            path.unlink(missing_ok=True)


def _records(out: Path) -> dict[Path, re.Match[str]]:
    return {p: match for p in (out / FOLDER).glob("*") if (match := _NAME.fullmatch(p.name))}


def _paths(out: Path, batch: str, count: int) -> list[Path]:
    return [out / FOLDER / f"{batch}-{Shard(index, count)}.json" for index in range(count)]


def _merge(out: Path, paths: Sequence[Path]) -> Outcome:
    rows: dict[int, Row] = {}
    pictures = None
    for path in paths:
        try:
            content = json.loads(path.read_text())
        except ValueError:
            raise JcxrError(f"{path} is damaged. Run that shard again.") from None
        form = Form(**content["form"])
        pictures = pictures or Pictures(form.structures)
        for place, row in content["rows"]:
            rows[place] = row
            pictures.offer(row, content["pictures"].get(row["id"]))
    assert pictures, "There is at least one shard."
    return findings.publish(out, form, [rows[place] for place in sorted(rows)], pictures)
