"""Films in; masks, ratios and a report out."""

import collections
import dataclasses
import errno
import hashlib
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

from jcxr.errors import InputError
from jcxr.inference.chain import Scene
from jcxr.inference.loading import load
from jcxr.inference.locations import DEFAULT, UNSUPERVISED, locate
from jcxr.inference.prediction import Prediction
from jcxr.inference.segmenter import Segmenter
from jcxr.io.files import file_state, write_text
from jcxr.io.film import Film
from jcxr.io.reader import is_dicom, read
from jcxr.io.tables import as_cell, read_table, write_table
from jcxr.parallel import map_films
from jcxr.reporting import overlays, report, text
from jcxr.workflows import film_outputs, journal
from jcxr.workflows.inputs import OUTPUT_FOLDERS, find_inputs, listed_views
from jcxr.workflows.journal import Entry
from jcxr.workflows.outcome import Outcome

logger = logging.getLogger(__name__)

_PICTURES = {"ok": 48, "flagged": 200}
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
        view: of the films whose files do not say.
    """

    dicom: bool = False
    pictures: bool = True
    tags: Sequence[str] = ()
    view: str = ""
    stages: bool = False


def predict(
    paths: Sequence[Path], out: Path, model: str | Path = DEFAULT, options: Options | None = None
) -> Outcome:
    """A film that cannot be done gets a `failed` row, and the rest go on. A second call resumes."""
    inputs = find_inputs(paths, out)
    _check_out(out, inputs)
    batch = _Batch(inputs, listed_views(paths), out, model, options or Options())
    entries = journal.finished(out, batch.stamp)
    if entries:
        logger.info("%d of %d films are done already.", len(entries), len(inputs))
    batch.drawn.update(entry.row["status"] for entry in entries.values() if entry.picture)

    columns = [*film_outputs.columns(batch.segmenter.structures), *batch.tags]

    def write_results() -> list[dict]:
        rows = [entries[k].row if k in entries else {"id": k, "file": inputs[k]} for k in inputs]
        write_table(out / "results.csv", columns, rows)
        return rows

    write_results()  # Claims the folder, so that the same command is accepted after a kill.
    (out / "report.html").unlink(missing_ok=True)
    try:
        with journal.recording(out, entries.values()) as record:
            for entry in map_films(batch.do, [k for k in inputs if k not in entries], "Segmenting"):
                entries[entry.row["id"]] = entry = batch.count(entry)
                if entry.row["status"] != "failed":
                    record(entry)
    finally:
        rows = write_results()
    structures = batch.segmenter.structures
    pictures = {name: entry.picture for name, entry in entries.items() if entry.picture}
    page = report.prediction_page(rows, pictures, structures, caveat=batch.caveat)
    write_text(out / "report.html", page)
    lines = [batch.caveat]
    if len(rows) == 1 and rows[0]["status"] != "failed":
        message = rows[0]["message"].removesuffix(batch.caveat)
        lines.append(f"{text.findings(rows[0], structures)} {message}".strip())
    counts = collections.Counter(row["status"] for row in rows)
    tally = ", ".join(f"{counts[status]} {status}" for status in ("ok", "flagged", "failed"))
    lines.append(f"{tally}. Report: {out / 'report.html'}")
    failures = [row["message"] for row in rows if row["status"] == "failed"]
    return Outcome("\n".join(filter(None, lines)), failures)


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
        self.drawn = collections.Counter[str]()
        if options.stages and not self.segmenter.structures:
            raise InputError(f"{model} has no stages to draw. Leave out --stages.")
        content = str(model).encode() if model in UNSUPERVISED else locate(model).read_bytes()
        self._job = hashlib.sha256(content).hexdigest(), options

    def stamp(self, name: str) -> str:
        file = self._inputs.get(name, "")
        facts = self._job, file_state(file), self._views.get(file)
        return hashlib.sha256(ascii(facts).encode()).hexdigest()[:16]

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

    def count(self, entry: Entry) -> Entry:
        """Called in order, it keeps the first pictures, though threads may draw a few more."""
        status = entry.row["status"]
        if entry.picture and self.drawn[status] < _PICTURES[status]:
            self.drawn[status] += 1
            return entry
        return entry._replace(picture=None)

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
        return Entry(entry.stamp, row, outputs, self._picture(row["status"], film, prediction))

    def _picture(self, status: str, film: Film, prediction: Prediction) -> str | None:
        if not self._options.pictures or self.drawn[status] >= _PICTURES[status]:
            return None
        if prediction.suppressed is not None:
            return overlays.side_by_side([film.pixels, prediction.suppressed])
        return overlays.outlines(
            film, prediction.masks, prediction.measurement, heat=prediction.heat
        )


def _check_out(out: Path, inputs: Mapping[str, str]) -> None:
    """Predictions may replace earlier ones for the same films, and nothing else."""

    def as_read(cell: str) -> str:
        return as_cell(cell).encode(errors="backslashreplace").decode().strip()

    table, ours = out / "results.csv", (*OUTPUT_FOLDERS, "report.html")
    if table.is_file() and table.read_bytes().startswith(b"id,status,ctr,"):
        files = {as_read(name): as_read(file) for name, file in inputs.items()}
        done = [row for row in read_table(table).values() if row["status"] != "failed"]
        if lost := [row["id"] for row in done if files.get(row["id"]) != row.get("file")]:
            raise InputError(
                f"{out} holds results of other films, such as {lost[0]}. Choose a new --out."
            )
    elif out.is_file() or table.exists() or any((out / name).exists() for name in ours):
        raise InputError(f"{out} holds other work, which this would overwrite. Choose a new --out.")
