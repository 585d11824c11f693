"""Takes each film of a batch from its file to its row and its output files."""

import base64
import dataclasses
import errno
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from jcxr.data.film_checks import without_checks
from jcxr.errors import InputError
from jcxr.inference.context import FilmContext
from jcxr.inference.pipeline import Pipeline
from jcxr.inference.prediction import Prediction
from jcxr.io.files import digest_of, file_state
from jcxr.io.film import Film, film_digest
from jcxr.io.mask_table import encode_masks
from jcxr.io.masks import encode_greys
from jcxr.io.output_folder import OutputFolder
from jcxr.io.reader import is_dicom, read
from jcxr.io.views import merge_listed_view
from jcxr.methods.bone_suppression import Suppression
from jcxr.model_files.building import Builder
from jcxr.model_files.contents import StoredModel, suppresses_bones
from jcxr.model_files.locations import Location
from jcxr.model_files.reading import file_digest, read_model
from jcxr.reporting import overlays
from jcxr.reporting.sheets import contact_sheet
from jcxr.workflows.predict import cells, edited_files, film_outputs, mask_spool, reviews
from jcxr.workflows.predict.corrections import as_reviewed, measuring_facts
from jcxr.workflows.predict.film_outputs import ResultsSchema
from jcxr.workflows.predict.inputs import Listed
from jcxr.workflows.predict.journal import FACTS, JournalEntry
from jcxr.workflows.predict.reviews import Revision
from jcxr.workflows.predict.screening import screen

Row = dict[str, Any]

# After one of these, no other film could be written either.
_FATAL_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EACCES, errno.EIO)


@dataclasses.dataclass(frozen=True)
class OutputOptions:
    """Says what to write besides masks and CTRs.

    Attributes:
        dicom: a segmentation and a measurement report for each DICOM film.
        pictures: overlays in the report.
        tags: DICOM keywords, whose values become columns of `results.csv`.
        view: of the films whose files do not say.
        stages: a sheet of the model's stages for each film.
        overlays: each film's overlay as a file too.
        capture: with `dicom`, that overlay as a Secondary Capture too.
        crop, mask_crops: each film cut to its lungs, and with all else black.
        mask_table: the masks in one table, in place of their files.
        skip: whether to skip what is stated to be no frontal chest film.
    """

    dicom: bool = False
    pictures: bool = True
    tags: Sequence[str] = ()
    view: str = ""
    stages: bool = False
    overlays: bool = False
    capture: bool = False
    crop: bool = False
    mask_crops: bool = False
    mask_table: bool = False
    skip: bool = True


class FilmProcessor:
    """Predicts the films of one batch and writes their files. It may be called from any thread.

    Args:
        inputs: the films' files, by id.
        listed: what `cases.csv` files say of them, by file.

    Attributes:
        schema: what the model's results look like.
        job: a digest of the model and the options.
    """

    def __init__(
        self,
        inputs: Mapping[str, str],
        listed: Mapping[str, Listed],
        model: Location,
        options: OutputOptions,
    ) -> None:
        self.inputs = inputs
        self._listed = listed
        self._options = options
        self._tags: Sequence[str] = ()
        if options.tags:
            from jcxr.io.dicom.tags import resolve_keywords  # Other jobs need not wait for pydicom.

            self._tags = resolve_keywords(options.tags)

        stored = read_model(model)
        if options.stages and suppresses_bones(stored):
            raise InputError(f"{model} has no stages to draw. Leave out --stages.")
        if options.crop and "lungs" not in stored.structures.supervised:
            raise InputError(f"{model} draws no lungs to crop to. Leave out --crop.")
        self._predictor = Builder().predictor(stored)
        names, lesions = stored.structures.names, stored.structures.lesions
        heads = without_checks(stored.heads)
        self.schema = ResultsSchema(
            columns=[*cells.columns(stored.structures, heads), *self._tags],
            structures=names,
            lesions=lesions,
            caveat=_caveat(stored),
            overlays=options.overlays,
            labels=[head.column for head in heads],
            model_labelled=stored.model_labelled,
            tags=self._tags,
            mask_table=options.mask_table,
        )
        self._spool = mask_spool.MaskSpool()
        self._model_name = os.path.basename(os.path.abspath(model))
        self._model_digest = file_digest(model)
        self.job = digest_of((self._model_digest, options))

    def is_current(self, out: OutputFolder, entry: JournalEntry) -> bool:
        """Says whether `entry` is of a film of this batch as it is now, by this model and flags.

        It is not if a person has reviewed the film, or changed its masks, since.
        """
        name, facts = entry.row["id"], entry.row.get(FACTS)
        if name not in self.inputs or facts is None or entry.stamp != self._stamp(name):
            return False
        if entry.row["status"] == "failed":
            return False
        if "spooled" in facts and mask_spool.read_spooled(out, entry.row) is None:
            return False
        if "review" not in facts:
            return True
        return facts["review"] == self._review_stamp(out, name, reviews.history(out.path, name))

    def process(
        self, out: OutputFolder, name: str, earlier_film: str, wants_picture: Callable[[Any], bool]
    ) -> JournalEntry:
        """Writes a film's outputs, and deletes those of its earlier ones that they outdate.

        A film that cannot be done gets a `failed` row, and loses all its earlier outputs.

        Args:
            name: the film's id.
            earlier_film: the digest of the film that had this id before, if it is known.
            wants_picture: says of a row whether the report is to show its film.
        """
        file = self.inputs[name]
        entry = JournalEntry(self._stamp(name), {"id": name, "file": file, FACTS: {}}, [])
        row = entry.row
        try:
            row |= self._read_tags(file)  # First, so that a failed row can be joined by them too.
            screened = screen(file, self._listed.get(file, Listed()))
            row[FACTS] = screened.study
            if screened.reason and self._options.skip:
                row |= {"status": "skipped", "message": screened.reason, "view": screened.view}
            else:
                entry = self._predict(out, entry, earlier_film, wants_picture)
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
        return JournalEntry(entry.stamp, row | {"status": "failed", "message": message}, [])

    def _stamp(self, name: str) -> str:
        file = self.inputs[name]
        return digest_of((self.job, file_state(file), self._listed.get(file)))

    def _review_stamp(self, out: OutputFolder, name: str, revisions: Sequence[Revision]) -> str:
        return digest_of((len(revisions), edited_files.edited_files(out, self.schema, name)))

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

    def _predict(
        self,
        out: OutputFolder,
        entry: JournalEntry,
        earlier_film: str,
        wants_picture: Callable[[Any], bool],
    ) -> JournalEntry:
        """Predicts the film of an `entry` that has been screened, and writes its files."""
        name, options = entry.row["id"], self._options
        film, view_source = self._read_film(entry.row["file"])
        context = FilmContext(film)
        result = self._predictor.predict(context)
        if self.schema.caveat:
            result = dataclasses.replace(result, notes=(*result.notes, self.schema.caveat))
        digest = film_digest(film)
        row = entry.row | cells.describe(result, view_source)
        files: dict[str, bytes] = {}
        revision = None
        if isinstance(result, Prediction):
            row[FACTS] = (
                row[FACTS] | measuring_facts(result) | {"film": digest, "model": self._model_digest}
            )
            revision = self._review(out, row, result, is_new_film=earlier_film not in ("", digest))
            result = as_reviewed(result, revision)
            files |= self._encode_extras(row, result, revision)
        files |= film_outputs.encode_pictures(name, result, masks=not options.mask_table)
        if options.stages and isinstance(self._predictor, Pipeline):
            sheet = contact_sheet(self._predictor.stage_pictures(context))
            files[film_outputs.stages_file(name)] = encode_greys(sheet)

        is_shown = options.pictures and wants_picture(reviews.with_review(row, revision))
        overlay = _overlay(result) if is_shown or options.overlays else ""
        if options.overlays:
            files[film_outputs.overlay_file(name)] = base64.b64decode(overlay.partition(",")[2])
        for output, content in files.items():
            out.offer(output, content)
        return JournalEntry(entry.stamp, row, list(files), overlay if is_shown else None, digest)

    def _review(
        self, out: OutputFolder, row: Row, result: Prediction, *, is_new_film: bool
    ) -> Revision | None:
        """Takes in a person's changes, notes them in `row`, and returns any standing revision."""
        name, known = row["id"], result.known_masks
        masks = {each: known[each] for each in self.schema.structures if each in known}
        if self._options.mask_table:
            row[FACTS]["spooled"] = self._spool.add(out, encode_masks(masks))
        try:
            revisions = edited_files.take_in(out, self.schema, row, masks, is_new_film=is_new_film)
        except InputError as error:
            revisions = reviews.history(out.path, name)
            row["message"] = f"{row['message']} An edit was not used: {error}".strip()
        if revisions:
            edited_files.release_files(out, revisions[-1])
        row[FACTS]["review"] = self._review_stamp(out, name, revisions)
        if revision := reviews.standing(revisions, row):
            row[FACTS]["drawn_review"] = revision.time
        return revision

    def _encode_extras(
        self, row: Row, result: Prediction, revision: Revision | None
    ) -> dict[str, bytes]:
        """Encodes a film's crop and DICOM objects, if they are wanted. A rejected film has none."""
        name, options = row["id"], self._options
        if revision and revision.decision == reviews.REJECTED:
            return {}
        files = (
            film_outputs.encode_crop(name, result, masked=options.mask_crops)
            if options.crop
            else {}
        )
        if options.dicom and is_dicom(row["file"]):
            from jcxr.io.dicom.derived import ModelId

            standing = "flagged" if result.flags else revision.decision if revision else ""
            model = ModelId(self._model_name, self._model_digest, standing)
            edited = revision.edited if revision else ()
            files |= film_outputs.encode_dicom(name, result, model, edited, capture=options.capture)
        elif options.dicom and not result.flags:
            row["message"] = f"Not DICOM, so no DICOM was written. {row['message']}".strip()
        return files

    def _read_film(self, file: str) -> tuple[Film, str]:
        """Reads a film with the view that its header, a table or the flag gives, and says which."""
        film = read(file)
        listed = self._listed.get(file, Listed()).view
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
