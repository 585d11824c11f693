"""Does what the review page asks of a results folder: lists, opens, measures and decides films."""

import contextlib
import dataclasses
import functools
import threading
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from jcxr.errors import InputError, JcxrError
from jcxr.evaluation import ctr
from jcxr.imaging.spans import Span
from jcxr.imaging.structures import CHEST, Masks, names_with_unions, related_names, with_unions
from jcxr.io.files import digest_of, file_state
from jcxr.io.film import film_digest
from jcxr.io.mask_table import decode_masks, encode_masks
from jcxr.io.masks import encode_mask, read_mask
from jcxr.io.output_folder import OutputFolder
from jcxr.io.reader import read
from jcxr.reporting.overlays import structure_colours
from jcxr.workflows.predict import cells, edited_files, film_outputs, journal, mask_spool, reviews
from jcxr.workflows.predict.corrections import Correction
from jcxr.workflows.predict.journal import FACTS
from jcxr.workflows.predict.results_folder import read_batch
from jcxr.workflows.predict.reviews import Revision

Row = Mapping[str, Any]

_LISTED = ("id", "status", "ctr", "enlarged", "reviewed")
_SHOWN = (*_LISTED, "message", "view", "ctr_low", "ctr_high")
_MAX_REASON = 500
_CHEST_COLOUR = "#9d8cff"
_OPEN_FILMS = 4  # Kept decoded: the one that is shown, and its neighbours.


class Outdated(JcxrError):
    """Says that a film was changed elsewhere after the page had opened it."""


class _OpenFilm(NamedTuple):
    """Holds a film's masks as the model drew them and as they are now, without unions."""

    model: Masks
    masks: Masks
    moved: dict[str, Span]
    files: dict[str, str]
    model_digest: str


class Desk:
    """Reviews one results folder. It may be called from several threads.

    Films are named by keys, so that no path ever comes from the page.
    """

    def __init__(self, out: OutputFolder) -> None:
        self._out = out
        self._lock = threading.Lock()
        self._journals: object = None
        self._open = functools.lru_cache(_OPEN_FILMS)(self._read_masks)
        self._reload()
        if not self._schema.structures:
            raise InputError(f"{out.path} holds no masks to review. Give a segmenter's results.")

    def queue(self) -> dict[str, Any]:
        """Lists the films, the most doubtful first, with the structures and their colours."""
        self._reload()
        names = self._schema.structures
        return {
            "films": [self._listing(key, _LISTED) for key in self._rows],
            "colours": dict.fromkeys(names, _CHEST_COLOUR) | structure_colours(names),
            "faint": [CHEST] if CHEST not in structure_colours(names) else [],
            "has_ctr": ctr.can_measure(names_with_unions(names)),
        }

    def pixels(self, key: str) -> bytes:
        """Returns a film's greys as little-endian uint16, row by row, with bone bright."""
        row = self._row(key)
        film = read(row["file"])
        if film_digest(film) != row[FACTS]["film"]:
            raise InputError(f"{row['file']} has changed. Run `jcxr predict` again.")
        greys = (film.pixels * np.float32(65535)).astype("<u2")
        return (~greys if row[FACTS]["negative"] else greys).tobytes()

    def film(self, key: str) -> dict[str, Any]:
        """Returns all that the page shows of a film but its pixels."""
        row, version = self._row(key), self._version(key)
        opened = self._open(key, version)
        correction = Correction(row, opened.model, opened.masks, opened.moved)
        return {
            **self._listing(key, _SHOWN),
            **_widths(correction),
            "version": version,
            "shape": row[FACTS]["shape"],
            "tilt": row[FACTS]["tilt"],
            "model_ctr": row.get("ctr"),
            "masks": encode_masks(opened.masks),
            "model_masks": encode_masks({name: opened.model[name] for name in correction.edited()}),
            "moved": list(opened.moved),
        }

    def measure(self, key: str, request: Mapping[str, Any]) -> dict[str, Any]:
        """Returns the widths and the CTR of a film with the changes in `request`; see `decide`."""
        return _widths(self._corrected(key, request))

    def decide(self, key: str, request: Mapping[str, Any]) -> dict[str, Any]:
        """Saves a decision, and returns the film's new entry in the queue.

        Args:
            request: its `decision` is "accept", "reject" with a `reason`, or "clear". `masks` has
                the run lengths of those that were changed, `moved` the `left` and `right` (x, y) of
                any widths that were placed by hand, and `version` is what `film` gave.

        Raises:
            Outdated: if the film has had another decision or other masks since that version.
        """
        row = self._row(key)
        name, correction = row["id"], self._corrected(key, request)
        if request["decision"] == "clear":
            correction = Correction(row, correction.model, correction.model)
        revision = self._revision(correction, request)
        opened = self._open(key, request["version"])
        revision = dataclasses.replace(revision, files=opened.files, model=opened.model_digest)
        with self._out.exclusively():
            self._require_version(key, request)
            reviews.save(self._out.path, name, [*reviews.history(self._out.path, name), revision])
            with contextlib.suppress(OSError):  # The next `predict` writes them from the decision.
                self._write_files(row, revision, correction.final_masks())
        return self._listing(key, _LISTED)

    def _reload(self) -> None:
        """Reads the batch, unless no `predict` has changed it since the last time."""
        with self._lock:
            journals = [file_state(str(path)) for path in sorted(journal.paths(self._out.path))]
            if journals == self._journals:
                return
            self._schema, entries, _ = read_batch(self._out)
            rows = [entry.row for entry in entries if "film" in entry.row[FACTS]]
            self._rows = {digest_of(row["id"]): row for row in sorted(rows, key=_doubt)}
            self._journals = journals

    def _row(self, key: str) -> Row:
        self._reload()
        if key not in self._rows:
            raise InputError("This film is no longer among the results. Reload the page.")
        return self._rows[key]

    def _listing(self, key: str, columns: tuple[str, ...]) -> dict[str, Any]:
        row = reviews.current_row(self._out.path, self._rows[key])
        was_flagged = self._rows[key]["status"] == "flagged"
        return {"key": key, "was_flagged": was_flagged} | {c: row[c] for c in columns if c in row}

    def _version(self, key: str) -> str:
        """Returns a digest that changes with a film's review, its model or its edited files."""
        row = self._rows[key]
        revisions = reviews.history(self._out.path, row["id"])
        files = edited_files.edited_files(self._out, self._schema, row["id"])
        return digest_of((len(revisions), files, row[FACTS]["film"], row[FACTS]["model"]))

    def _require_version(self, key: str, request: Mapping[str, Any]) -> None:
        if request["version"] != self._version(key):
            raise Outdated(
                "This film was decided or changed elsewhere after you opened it, so yours is not "
                "saved. Press L to load it again."
            )

    def _read_masks(self, key: str, version: str) -> _OpenFilm:
        """Reads a film's masks. Its `version` serves only to tell cached ones apart."""
        out, row, names = self._out, self._rows[key], self._schema.structures
        shape = tuple(row[FACTS]["shape"])
        files = edited_files.edited_files(out, self._schema, row["id"])
        revisions = reviews.history(out.path, row["id"])
        latest = revisions[-1] if revisions else Revision("", reviews.PAGE, row[FACTS]["film"])
        standing = reviews.standing(revisions, row)

        masks = dict.fromkeys(names, np.zeros(shape, bool))
        masks |= decode_masks(mask_spool.read_spooled(out, row) or {}, shape)
        for name in names:
            file = film_outputs.mask_file(name, row["id"])
            is_superseded = standing and name in standing.masks
            if not is_superseded and file not in files and (out.path / file).exists():
                masks[name] = read_mask(str(out.path / file))
        model, moved = dict(masks), {}
        if standing:
            masks |= decode_masks(standing.own_masks, shape)
            model = masks | decode_masks(standing.model_masks, shape)
            moved = {name: standing.span(name) for name in standing.moved if standing.spans}
        unseen = [file for file, digest in files.items() if latest.files.get(file) != digest]
        masks = edited_files.with_edits(out.path, self._schema, row, masks, unseen)
        digest = standing.model if standing else row[FACTS]["model"]
        model, masks = ({name: each[name] for name in names} for each in (model, masks))
        return _OpenFilm(model, masks, moved, files, digest)

    def _corrected(self, key: str, request: Mapping[str, Any]) -> Correction:
        row = self._row(key)
        self._require_version(key, request)
        opened, (height, width) = self._open(key, request["version"]), row[FACTS]["shape"]
        changed = decode_masks(request["masks"], (height, width))
        moved = {}
        for name, span in request["moved"].items():
            ends = np.rint([span["left"], span["right"]]).clip(0, [width - 1, height - 1])
            (x0, y0), (x1, y1) = sorted(ends.astype(int).tolist())
            moved[name] = Span((x0, y0), (x1, y1), row[FACTS]["tilt"])
        if changed.keys() - opened.masks.keys() or moved.keys() - {"heart", "chest"}:
            raise ValueError("no such structure")
        return Correction(row, opened.model, {**opened.masks, **changed}, moved)

    def _revision(self, correction: Correction, request: Mapping[str, Any]) -> Revision:
        revision = correction.revision(reviews.PAGE, self._schema.lesions, seen_whole=True)
        match request["decision"]:
            case "accept" if revision.flags:
                raise InputError(f"{revision.flags[0]} Correct the film, or reject it.")
            case "accept":
                return revision
            case "clear":
                return Revision("", reviews.PAGE, revision.film)
            case "reject":
                if not (reason := " ".join(request["reason"].split())[:_MAX_REASON]):
                    raise InputError("Give a reason for rejecting this film.")
                lesions = (c for name in self._schema.lesions for c in cells.lesion_columns(name))
                emptied = dict.fromkeys([*revision.cells, *cells.MEASUREMENTS, *lesions])
                changes: dict[str, Any] = {
                    "vouched": (),
                    "spans": {},
                    "flags": (),
                    "cells": emptied,
                }
                return dataclasses.replace(
                    revision, decision=reviews.REJECTED, reason=reason, **changes
                )
        raise ValueError("no such decision")

    def _write_files(self, row: Row, revision: Revision, masks: Masks) -> None:
        """Brings a film's masks up to date, and deletes what only `predict` can draw again."""
        out, name = self._out, row["id"]
        edited_files.release_files(out, revision)
        earlier = reviews.history(out.path, name)[-2:-1]
        if earlier or revision.decision != reviews.ACCEPTED or row["status"] != "ok":
            for file in film_outputs.files_drawn_from_masks(name):
                out.remove(file)
        if self._schema.mask_table:
            return
        stale = {each for r in (revision, *earlier) for each in r.model_masks}
        for structure, mask in with_unions(masks).items():
            file = film_outputs.mask_file(structure, name)
            is_stale = not stale.isdisjoint(related_names(structure))
            if is_stale or (revision.decision and not (out.path / file).exists()):
                out.offer(file, encode_mask(mask), sync=True)


def _doubt(row: Row) -> tuple[Any, ...]:
    """Sorts flagged films first, and each status from the widest interval and lowest quality."""
    return row["status"] != "flagged", -row.get("ctr_uncertainty", 0), row["quality"], row["id"]


def _widths(correction: Correction) -> dict[str, Any]:
    spans = correction.spans(correction.final_masks())
    measured = ctr.of_spans(spans)
    return {
        "spans": {name: {"left": span.left, "right": span.right} for name, span in spans.items()},
        "measured": measured.ctr if measured else None,
    }
