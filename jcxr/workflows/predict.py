"""Films in; masks, ratios and a report out."""

import dataclasses
import errno
import hashlib
import logging
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from jcxr.errors import InputError
from jcxr.inference.chain import Scene
from jcxr.inference.loading import load
from jcxr.inference.locations import DEFAULT, UNSUPERVISED, locate
from jcxr.inference.prediction import Prediction
from jcxr.inference.segmenter import Segmenter
from jcxr.io.files import digest_of, file_state
from jcxr.io.film import Film
from jcxr.io.reader import is_dicom, read
from jcxr.io.tables import as_cell, read_table
from jcxr.parallel import map_films
from jcxr.reporting import overlays
from jcxr.workflows import film_outputs, findings, journal, shards
from jcxr.workflows.inputs import OUTPUT_FOLDERS, find_inputs, listed_views
from jcxr.workflows.journal import Entry
from jcxr.workflows.outcome import Outcome
from jcxr.workflows.shards import Shard

logger = logging.getLogger(__name__)

_SYNTHETIC = "The model was trained on synthetic phantoms alone."
_SIMULATED = "The model was trained on simulated bones alone."
# No other film could be written either.
_FATAL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EACCES, errno.EIO)


@dataclasses.dataclass(frozen=True)
class Options:
    """What to write besides masks and ratios.

    Attributes:
        dicom: a segmentation and a measurement report for each sound DICOM film.
        pictures: overlays in the report.
        tags: DICOM keywords, whose values become columns of `results.csv`.
        stages: a sheet of the model's stages for each film.
        overlays: each film's picture as a file too.
        view: of the films whose files do not say.
    """

    dicom: bool = False
    pictures: bool = True
    tags: Sequence[str] = ()
    view: str = ""
    stages: bool = False
    overlays: bool = False


def predict(
    paths: Sequence[Path],
    out: Path,
    model: str | Path = DEFAULT,
    options: Options | None = None,
    shard: Shard | None = None,
) -> Outcome:
    """A film that cannot be done gets a `failed` row, and the rest go on. A second call resumes."""
    every = find_inputs(paths, out)
    _check_out(out, every)
    inputs = {name: file for name, file in every.items() if not shard or shard.holds(name)}
    batch = _Batch(inputs, listed_views(paths), out, model, options or Options())
    entries: dict[str, Entry] = {}

    def add(entry: Entry) -> None:
        if entry.row["id"] not in entries:
            entries[entry.row["id"]] = entry._replace(picture=None)
            batch.pictures.offer(entry.row, entry.picture)

    def rows(names: Iterable[str]) -> list[dict[str, Any]]:
        return [entries[k].row if k in entries else {"id": k, "file": every[k]} for k in names]

    for entry in journal.finished(out, batch.stamp):
        add(entry)
    if entries:
        logger.info("%d of %d films are done already.", len(entries), len(inputs))
    record = shards.Record(out, batch.job, list(every), shard) if shard else None
    shards.forget(out, but=record)
    # This claims the folder, so that the same command is accepted after a kill.
    findings.write_rows(out, batch.form, rows(every))
    (out / "report.html").unlink(missing_ok=True)
    pictures = batch.pictures.by_id()
    kept = (entry._replace(picture=pictures.get(name)) for name, entry in entries.items())
    try:
        with journal.recording(out, batch.job, shard, kept) as note:
            for entry in map_films(batch.do, [k for k in inputs if k not in entries], "Segmenting"):
                add(entry)
                if entry.row["status"] != "failed":
                    note(entry)
    except BaseException:
        findings.write_rows(out, batch.form, rows(every))
        raise
    if record:
        return record.finish(batch.form, rows(inputs), batch.pictures)
    return findings.publish(out, batch.form, rows(inputs), batch.pictures)


class _Batch:
    """Takes each film from its file to its outputs, on any thread."""

    def __init__(
        self,
        inputs: Mapping[str, str],
        views: Mapping[str, str],
        out: Path,
        model: str | Path,
        options: Options,
    ) -> None:
        self._inputs, self._views, self._out, self._options = inputs, views, out, options
        self.tags: Sequence[str] = ()
        if options.tags:
            from jcxr.io.dicom.tags import keywords

            self.tags = keywords(options.tags)
        self.segmenter = load(model)
        caveat = _SYNTHETIC if self.segmenter.structures else _SIMULATED
        self.caveat = caveat if self.segmenter.synthetic else ""
        structures = self.segmenter.structures
        columns = [*film_outputs.columns(structures), *self.tags]
        self.form = findings.Form(columns, structures, self.caveat, options.overlays)
        self.pictures = findings.Pictures(structures)
        if options.stages and not self.segmenter.structures:
            raise InputError(f"{model} has no stages to draw. Leave out --stages.")
        content = str(model).encode() if model in UNSUPERVISED else locate(model).read_bytes()
        self._job = hashlib.sha256(content).hexdigest(), options
        self.job = digest_of(self._job)

    def stamp(self, name: str) -> str:
        """Empty for a film that is not in this batch."""
        file = self._inputs.get(name, "")
        return file and digest_of((self._job, file_state(file), self._views.get(file)))

    def do(self, name: str) -> Entry:
        file = self._inputs[name]
        entry = Entry(self.stamp(name), {"id": name, "file": file}, [])
        film_outputs.remove(self._out, name)
        try:
            return self._segment(name, file, entry)
        except InputError as error:
            message = str(error)
        except OSError as error:
            if error.errno in _FATAL:
                raise
            message = f"The results of {file} cannot be written: {error.strerror}. Rename it."
        except Exception as error:  # Its text might quote a header.
            message = f"{file} could not be processed ({type(error).__name__}). Export it again."
        film_outputs.remove(self._out, name)
        return entry._replace(row=entry.row | {"status": "failed", "message": message})

    def _segment(self, name: str, file: str, entry: Entry) -> Entry:
        if self.tags and is_dicom(file):  # First, so that a failed row can be joined too.
            from jcxr.io.dicom.tags import read_tags

            entry.row.update(read_tags(file, self.tags))
        film = read(file)
        view = film.view or self._views.get(file) or self._options.view
        film = dataclasses.replace(film, view=view)
        scene, model, outputs = Scene(film), self.segmenter, list[str]()
        prediction = model.examine(scene) if isinstance(model, Segmenter) else model.predict(film)
        if self._options.stages and isinstance(model, Segmenter):
            outputs += film_outputs.write_stages(self._out, name, model.stages(scene))
        if self.caveat:
            prediction = dataclasses.replace(prediction, notes=(*prediction.notes, self.caveat))
        row = entry.row | film_outputs.describe(film, prediction)
        outputs += film_outputs.write_pictures(self._out, name, prediction)
        if self._options.dicom and prediction.masks and not prediction.flags:
            if is_dicom(file):
                outputs += film_outputs.write_dicom(self._out, name, film, prediction)
            else:
                row["message"] = f"Not DICOM, so no DICOM was written. {row['message']}".strip()
        shown = self._options.pictures and self.pictures.wants(row)
        picture = _picture(film, prediction) if shown or self._options.overlays else ""
        if self._options.overlays:
            outputs += film_outputs.write_overlay(self._out, name, picture)
        return Entry(entry.stamp, row, outputs, picture if shown else None)


def _picture(film: Film, prediction: Prediction) -> str:
    if prediction.suppressed is not None:
        return overlays.side_by_side([film.pixels, prediction.suppressed])
    return overlays.outlines(film, prediction.masks, prediction.measurement, heat=prediction.heat)


def _check_out(out: Path, inputs: Mapping[str, str]) -> None:
    """Predictions may replace earlier ones for the same films, and nothing else."""

    def as_read(cell: str) -> str:
        return as_cell(cell).encode(errors="backslashreplace").decode().strip()

    table, ours = out / "results.csv", (*OUTPUT_FOLDERS, "report.html")
    # Looked at first, since another shard may claim the folder at any moment.
    occupied = out.is_file() or table.exists() or any((out / name).exists() for name in ours)
    if table.is_file() and table.read_bytes().startswith(b"id,status,ctr,"):
        files = {as_read(name): as_read(file) for name, file in inputs.items()}
        done = [row for row in read_table(table).values() if row["status"] != "failed"]
        if lost := [row["id"] for row in done if files.get(row["id"]) != row.get("file")]:
            raise InputError(
                f"{out} holds results of other films, such as {lost[0]}. Choose a new --out."
            )
    elif occupied:
        raise InputError(f"{out} holds other work, which this would overwrite. Choose a new --out.")
