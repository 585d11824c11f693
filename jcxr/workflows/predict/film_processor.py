"""Takes each film of a batch from its file to its row and its output files."""

import base64
import dataclasses
import errno
import hashlib
import os
from collections.abc import Mapping, Sequence
from typing import Any

from jcxr.data.film_checks import without_checks
from jcxr.errors import InputError
from jcxr.inference.context import FilmContext
from jcxr.inference.pipeline import Pipeline
from jcxr.inference.prediction import Prediction
from jcxr.io.files import digest_of, file_state
from jcxr.io.film import Film
from jcxr.io.masks import encode_greys
from jcxr.io.output_folder import OutputFolder
from jcxr.io.reader import is_dicom, read
from jcxr.io.views import merge_listed_view
from jcxr.methods.bone_suppression import Suppression
from jcxr.model_files.building import Builder
from jcxr.model_files.contents import StoredModel, suppresses_bones
from jcxr.model_files.locations import UNSUPERVISED, Location, locate
from jcxr.model_files.reading import read_model
from jcxr.reporting import overlays
from jcxr.reporting.sheets import contact_sheet
from jcxr.workflows.predict import film_outputs, migrations
from jcxr.workflows.predict.film_outputs import ResultsSchema
from jcxr.workflows.predict.journal import JournalEntry
from jcxr.workflows.predict.publishing import ReportPictures

# After one of these, no other film could be written either.
_FATAL_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EACCES, errno.EIO)


@dataclasses.dataclass(frozen=True)
class OutputOptions:
    """Says what to write besides masks and CTRs.

    Attributes:
        dicom: a segmentation and a measurement report for each DICOM film that is not flagged.
        pictures: overlays in the report.
        tags: DICOM keywords, whose values become columns of `results.csv`.
        view: of the films whose files do not say.
        stages: a sheet of the model's stages for each film.
        overlays: each film's overlay as a file too.
    """

    dicom: bool = False
    pictures: bool = True
    tags: Sequence[str] = ()
    view: str = ""
    stages: bool = False
    overlays: bool = False

    def __repr__(self) -> str:
        # Journals hold digests of this text. If it changed, finished films would be done again.
        fields = ", ".join(f"{key}={value!r}" for key, value in dataclasses.asdict(self).items())
        return f"Options({fields})"


class FilmProcessor:
    """Predicts the films of one batch and writes their files. It may be called from any thread.

    Args:
        inputs: the films' files, by id.
        views: those that `cases.csv` files list, by file.

    Attributes:
        schema: what the model's results look like.
        pictures: the overlays that the report is to show.
        job: a digest of the model and the options.
    """

    def __init__(
        self,
        inputs: Mapping[str, str],
        views: Mapping[str, str],
        model: Location,
        options: OutputOptions,
    ) -> None:
        self.inputs = inputs
        self._views = views
        self._options = options
        self._tags: Sequence[str] = ()
        if options.tags:
            from jcxr.io.dicom.tags import resolve_keywords  # Other jobs need not wait for pydicom.

            self._tags = resolve_keywords(options.tags)

        stored = read_model(model)
        if options.stages and suppresses_bones(stored):
            raise InputError(f"{model} has no stages to draw. Leave out --stages.")
        self._predictor = Builder().predictor(stored)
        names, lesions = stored.structures.names, stored.structures.lesions
        heads = without_checks(stored.heads)
        self.schema = ResultsSchema(
            columns=[*film_outputs.columns(lesions, heads), *self._tags],
            structures=names,
            lesions=lesions,
            caveat=_caveat(stored),
            overlays=options.overlays,
            labels=[head.column for head in heads],
            model_labelled=stored.model_labelled,
        )
        self.pictures = ReportPictures(lesions)

        content = str(model).encode() if model in UNSUPERVISED else locate(model).read_bytes()
        self._model_name = os.path.basename(os.path.abspath(model))
        self._model_digest = hashlib.sha256(content).hexdigest()
        self.job = digest_of((self._model_digest, options))

    def is_current(self, entry: JournalEntry) -> bool:
        """Says whether `entry` is of a film of this batch as it is now, by this model and flags."""
        file = self.inputs.get(entry.row["id"])
        if not file:
            return False
        view = self._views.get(file, "")
        if entry.film:
            return entry.stamp == self._stamp(file, view)
        # Version 1 has None for the view of a film that is in no data set.
        is_same = entry.stamp in (self._stamp(file, view), self._stamp(file, view or None))
        return is_same and migrations.still_holds(entry.row, view)

    def process(self, out: OutputFolder, name: str, earlier_film: str) -> JournalEntry:
        """Writes a film's outputs, and deletes those of its earlier ones that they outdate.

        A film that cannot be done gets a `failed` row, and loses all its earlier outputs.

        Args:
            name: the film's id.
            earlier_film: the digest of the film that had this id before, if it is known.
        """
        file = self.inputs[name]
        stamp = self._stamp(file, self._views.get(file, ""))
        row: dict[str, Any] = {"id": name, "file": file}
        try:
            row |= self._read_tags(file)  # First, so that a failed row can be joined by them too.
            entry, files = self._predict(stamp, row)
            for output, content in files.items():
                out.offer(output, content)
            is_other_film = earlier_film not in ("", entry.film)
            self._remove_outputs(out, name, keep=entry.outputs, of_any_model=is_other_film)
            return entry
        except InputError as error:
            message = str(error)
        except OSError as error:
            if error.errno in _FATAL_ERRORS:
                raise
            message = f"The results of {file} cannot be written: {error.strerror}. Rename it."
        except Exception as error:  # Its text might quote a header.
            message = f"{file} could not be processed ({type(error).__name__}). Export it again."
        self._remove_outputs(out, name, keep=(), of_any_model=True)
        return JournalEntry(stamp, row | {"status": "failed", "message": message}, [])

    def _stamp(self, file: str, view: str | None) -> str:
        return digest_of(((self._model_digest, self._options), file_state(file), view))

    def _read_tags(self, file: str) -> Mapping[str, str]:
        if not (self._tags and is_dicom(file)):
            return {}
        from jcxr.io.dicom.tags import read_tags

        return read_tags(file, self._tags)

    def _remove_outputs(
        self, out: OutputFolder, name: str, *, keep: Sequence[str], of_any_model: bool
    ) -> None:
        outdated = set(self.schema.files(name))
        if of_any_model:
            outdated.update(film_outputs.pictures_of_any_model(out.path, name))
        for output in outdated.difference(keep):
            out.remove(output)

    def _predict(self, stamp: str, row: dict[str, Any]) -> tuple[JournalEntry, dict[str, bytes]]:
        """Returns the entry of the film that `row` names, and the contents of its files by name."""
        name, options = row["id"], self._options
        film, view_source = self._read_film(row["file"])
        context = FilmContext(film)
        result = self._predictor.predict(context)
        if self.schema.caveat:
            result = dataclasses.replace(result, notes=(*result.notes, self.schema.caveat))
        row = row | film_outputs.describe(result, view_source)
        files = film_outputs.encode_pictures(name, result)

        if options.stages and isinstance(self._predictor, Pipeline):
            sheet = contact_sheet(self._predictor.stage_pictures(context))
            files[film_outputs.stages_file(name)] = encode_greys(sheet)
        if options.dicom and isinstance(result, Prediction) and not result.flags:
            if is_dicom(row["file"]):
                model_name, model_digest = self._model_name, self._model_digest[:16]
                files |= film_outputs.encode_dicom(name, result, model_name, model_digest)
            else:
                row["message"] = f"Not DICOM, so no DICOM was written. {row['message']}".strip()

        is_shown = options.pictures and self.pictures.wants(row)
        overlay = _overlay(result) if is_shown or options.overlays else ""
        if options.overlays:
            files[film_outputs.overlay_file(name)] = base64.b64decode(overlay.partition(",")[2])
        film_digest = hashlib.sha256(film.pixels[::8, ::8].tobytes()).hexdigest()[:16]
        entry = JournalEntry(stamp, row, list(files), overlay if is_shown else None, film_digest)
        return entry, files

    def _read_film(self, file: str) -> tuple[Film, str]:
        """Reads a film with the view that its header, a table or the flag gives, and says which."""
        film = read(file)
        listed = self._views.get(file, "")
        view = merge_listed_view(film.view, listed) or self._options.view
        sources = {"header": film.view, "table": listed, "option": self._options.view}
        source = next((name for name, own in sources.items() if view and own == view), "")
        return dataclasses.replace(film, view=view), source


def _caveat(model: StoredModel) -> str:
    if not model.synthetic:
        return ""
    examples = "simulated bones" if suppresses_bones(model) else "synthetic phantoms"
    return f"The model was trained on {examples} alone."


def _overlay(result: Prediction | Suppression) -> str:
    """Draws a result at the report's size, as a data URI."""
    if isinstance(result, Suppression):
        return overlays.side_by_side_uri([result.film.pixels, result.suppressed])
    return overlays.prediction_uri(result.film, result.masks, result.measurement, heat=result.heat)
