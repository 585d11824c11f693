"""Films in; masks, ratios and a report out."""

import base64
import dataclasses
import errno
import hashlib
import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from jcxr.errors import InputError
from jcxr.inference.prediction import Prediction
from jcxr.inference.preprocessor import FilmContext
from jcxr.inference.segmenter import Segmenter
from jcxr.io.files import digest_of, file_state
from jcxr.io.film import Film
from jcxr.io.masks import encode_greys
from jcxr.io.output_folder import OutputFolder
from jcxr.io.reader import is_dicom, read
from jcxr.io.views import with_listed
from jcxr.model_files.loading import load
from jcxr.model_files.locations import DEFAULT, UNSUPERVISED, locate
from jcxr.reporting import overlays
from jcxr.reporting.sheets import contact_sheet
from jcxr.runtime.parallel import map_films
from jcxr.workflows.outcome import Outcome
from jcxr.workflows.predict import (
    film_outputs,
    findings,
    journal,
    migrations,
    results_folder,
    shards,
)
from jcxr.workflows.predict.inputs import find_inputs, listed_views
from jcxr.workflows.predict.journal import Entry
from jcxr.workflows.predict.shards import Shard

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
    """Segments the films in `paths` into the folder `out`. A second call resumes.

    A film that cannot be done gets a `failed` row, and the rest go on.
    """
    every = find_inputs(paths)
    results_folder.check(out)
    inputs = {name: file for name, file in every.items() if not shard or shard.holds(name)}
    batch = _Batch(inputs, listed_views(paths, every.values()), model, options or Options())
    record = shards.ShardRecord(batch.job, list(every), shard) if shard else None
    part = (record.batch, str(shard)) if record else ()
    with results_folder.claim(out, batch.form, *part) as folder:
        results_folder.require_same_films(folder, every, paths)
        rows = _run(batch, folder, every, shard, record)
        if record:
            return record.finish(folder, batch.form, rows, batch.pictures)
        return findings.publish(folder, batch.form, rows, batch.pictures)


def _run(
    batch: "_Batch",
    out: OutputFolder,
    every: Mapping[str, str],
    shard: Shard | None,
    record: shards.ShardRecord | None,
) -> list[dict[str, Any]]:
    """Does the films of `batch` that are not done, and returns the rows of all of them."""
    entries: dict[str, Entry] = {}
    earlier_films: dict[str, str] = {}

    def add(entry: Entry) -> None:
        entries[entry.row["id"]] = entry._replace(picture=None)
        batch.pictures.offer(entry.row, entry.picture)

    def rows(names: Iterable[str]) -> list[dict[str, Any]]:
        return [entries[k].row if k in entries else {"id": k, "file": every[k]} for k in names]

    def do(name: str) -> Entry:
        return batch.do(out, name, earlier_films.get(name, ""))

    for entry in journal.entries(out.path):
        earlier_films[name := entry.row["id"]] = entry.film
        if name not in entries and batch.holds(entry) and journal.has_outputs(out.path, entry):
            add(entry)
    if entries:
        logger.info("%d of %d films are done already.", len(entries), len(batch.inputs))
    with out.exclusively():
        # This lists the films, so that the same command is accepted after a kill.
        findings.write_rows(out, batch.form, rows(every))
        shards.forget(out.path, record)
        out.remove(results_folder.REPORT)
    pictures = batch.pictures.by_id()
    kept = (entry._replace(picture=pictures.get(name)) for name, entry in entries.items())
    try:
        with journal.recording(out.path, batch.job, shard, kept) as note:
            for entry in map_films(do, [k for k in batch.inputs if k not in entries], "Segmenting"):
                add(entry)
                if entry.row["status"] != "failed":
                    note(entry)
    except BaseException:
        findings.write_rows(out, batch.form, rows(every))
        raise
    return rows(batch.inputs)


class _Batch:
    """Takes each film from its file to its outputs, on any thread.

    Attributes:
        inputs: the films' files, by id.
        job: a digest of the model and the options.
    """

    def __init__(
        self,
        inputs: Mapping[str, str],
        views: Mapping[str, str],
        model: str | Path,
        options: Options,
    ) -> None:
        self.inputs, self._views, self._options = inputs, views, options
        self._tags: Sequence[str] = ()
        if options.tags:
            from jcxr.io.dicom.tags import keywords

            self._tags = keywords(options.tags)
        self._model = load(model)
        structures, lesions = self._model.structures, self._model.lesions
        caveat = (_SYNTHETIC if structures else _SIMULATED) if self._model.synthetic else ""
        columns = [*film_outputs.columns(lesions), *self._tags]
        self.form = film_outputs.Form(columns, structures, lesions, caveat, options.overlays)
        self.pictures = findings.Pictures(lesions)
        if options.stages and not structures:
            raise InputError(f"{model} has no stages to draw. Leave out --stages.")
        content = str(model).encode() if model in UNSUPERVISED else locate(model).read_bytes()
        self._model_name = os.path.basename(os.path.abspath(model))
        self._model_digest = hashlib.sha256(content).hexdigest()
        self.job = digest_of((self._model_digest, options))

    def holds(self, entry: Entry) -> bool:
        """Whether `entry` is of a film of this batch, as it is now, with this model and options."""
        if not (file := self.inputs.get(entry.row["id"])):
            return False
        view = self._views.get(file, "")
        if entry.film:
            return entry.stamp == self._stamp(file, view)
        # Version 1 has None for a film that is in no data set.
        is_same = entry.stamp in (self._stamp(file, view), self._stamp(file, view or None))
        return is_same and migrations.still_holds(entry.row, view)

    def do(self, out: OutputFolder, name: str, earlier_film: str) -> Entry:
        """Writes a film's outputs, and deletes those of its earlier ones that they outdate.

        Args:
            earlier_film: the digest of the film that had this id before, if it is known.
        """
        file = self.inputs[name]
        entry = Entry(self._stamp(file, self._views.get(file, "")), {"id": name, "file": file}, [])
        try:
            done, files = self._segment(name, file, entry)
            for output, content in files.items():
                out.offer(output, content)
            is_other_film = earlier_film not in ("", done.film)
            self._remove_outputs(out, name, but=done.outputs, of_any_model=is_other_film)
            return done
        except InputError as error:
            message = str(error)
        except OSError as error:
            if error.errno in _FATAL:
                raise
            message = f"The results of {file} cannot be written: {error.strerror}. Rename it."
        except Exception as error:  # Its text might quote a header.
            message = f"{file} could not be processed ({type(error).__name__}). Export it again."
        self._remove_outputs(out, name, but=(), of_any_model=True)
        return entry._replace(row=entry.row | {"status": "failed", "message": message})

    def _stamp(self, file: str, view: str | None) -> str:
        return digest_of(((self._model_digest, self._options), file_state(file), view))

    def _remove_outputs(
        self, out: OutputFolder, name: str, *, but: Sequence[str], of_any_model: bool
    ) -> None:
        outdated = set(self.form.files(name))
        if of_any_model:
            outdated.update(film_outputs.pictures_of_any_model(out.path, name))
        for output in outdated.difference(but):
            out.remove(output)

    def _segment(self, name: str, file: str, entry: Entry) -> tuple[Entry, dict[str, bytes]]:
        """Returns a film's entry, and the contents of its files by name."""
        if self._tags and is_dicom(file):  # First, so that a failed row can be joined too.
            from jcxr.io.dicom.tags import read_tags

            entry.row.update(read_tags(file, self._tags))
        film, options = read(file), self._options
        view = with_listed(film.view, self._views.get(file, "")) or options.view
        film = dataclasses.replace(film, view=view)
        scene, model = FilmContext(film), self._model
        prediction = model.examine(scene) if isinstance(model, Segmenter) else model.predict(film)
        if caveat := self.form.caveat:
            prediction = dataclasses.replace(prediction, notes=(*prediction.notes, caveat))
        row = entry.row | film_outputs.describe(film, prediction)
        files = film_outputs.encode_pictures(name, prediction)
        if options.stages and isinstance(model, Segmenter):
            files[film_outputs.stages_file(name)] = encode_greys(contact_sheet(model.stages(scene)))
        if options.dicom and prediction.masks and not prediction.flags:
            if is_dicom(file):
                model_id = self._model_name, self._model_digest[:16]
                files |= film_outputs.encode_dicom(name, film, prediction, *model_id)
            else:
                row["message"] = f"Not DICOM, so no DICOM was written. {row['message']}".strip()
        shown = options.pictures and self.pictures.wants(row)
        picture = _picture(film, prediction) if shown or options.overlays else ""
        if options.overlays:
            files[film_outputs.overlay_file(name)] = base64.b64decode(picture.partition(",")[2])
        sample = hashlib.sha256(film.pixels[::8, ::8].tobytes()).hexdigest()[:16]
        return Entry(entry.stamp, row, list(files), picture if shown else None, sample), files


def _picture(film: Film, prediction: Prediction) -> str:
    if prediction.suppressed is not None:
        return overlays.side_by_side([film.pixels, prediction.suppressed])
    return overlays.outlines(film, prediction.masks, prediction.measurement, heat=prediction.heat)
