"""Stores what people have decided of a film, and lays it over the model's row.

`reviews/<id>.json` lists every revision of one film's review. Each holds all its masks, so a
decision is on the disk whole or not at all, and the files in `masks/` can be written from it again.
"""

import dataclasses
import datetime
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jcxr.errors import InputError
from jcxr.evaluation.ctr import Measurement, of_spans
from jcxr.imaging.spans import Span
from jcxr.io.files import write_json
from jcxr.workflows.predict import cells
from jcxr.workflows.predict.journal import FACTS

Row = Mapping[str, Any]

FOLDER = "reviews"
ACCEPTED, CORRECTED, REJECTED = "accepted", "corrected", "rejected"
# What a revision came from: `jcxr review`, files that a person changed, or the film's changing.
PAGE, FILES, NEW_FILM = "page", "files", "new film"


def _now() -> str:
    return datetime.datetime.now(datetime.UTC).isoformat(timespec="milliseconds")


@dataclasses.dataclass(frozen=True)
class Revision:
    """Holds one state of a film's review. Masks are run-length texts, by structure.

    Attributes:
        decision: `ACCEPTED`, `CORRECTED`, `REJECTED`, or empty if the model's result stands.
        source: `PAGE`, `FILES` or `NEW_FILM`.
        film: a digest of the pixels that it is of.
        model: a digest of the model whose masks the person was shown.
        files: the digest of each of the person's own files that it has taken in, by name.
        masks: as the person left them.
        model_masks: the model's own, of the structures that differ.
        edited: the structures that the person changed.
        vouched: the structures that they accepted or changed, and that no moved width contradicts.
        spans: the `left`, `right` and `tilt` of the "heart" and the "chest", if there is a CTR.
        moved: those of the two that the person placed by hand.
        cells: of `results.csv`, which take the place of the model's. None empties one.
        flags: why there is still no CTR to give.
        reason: the person's, for a rejection.
    """

    decision: str
    source: str
    film: str
    model: str = ""
    files: Mapping[str, str] = dataclasses.field(default_factory=dict)
    masks: Mapping[str, str] = dataclasses.field(default_factory=dict)
    model_masks: Mapping[str, str] = dataclasses.field(default_factory=dict)
    edited: Sequence[str] = ()
    vouched: Sequence[str] = ()
    spans: Mapping[str, Mapping[str, Any]] = dataclasses.field(default_factory=dict)
    moved: Sequence[str] = ()
    cells: Row = dataclasses.field(default_factory=dict)
    flags: Sequence[str] = ()
    reason: str = ""
    time: str = dataclasses.field(default_factory=_now)

    def span(self, name: str) -> Span:
        """Returns the width of the "heart" or the "chest"."""
        (x0, y0), (x1, y1) = self.spans[name]["left"], self.spans[name]["right"]
        return Span((x0, y0), (x1, y1), self.spans[name]["tilt"])

    @property
    def own_masks(self) -> dict[str, str]:
        """Returns `masks`, with the model's in the place of any that only followed an edit."""
        followed = {k: text for k, text in self.model_masks.items() if k not in self.edited}
        return {**self.masks, **followed}

    @property
    def measurement(self) -> Measurement | None:
        """Returns its CTR, if it has one."""
        return of_spans({name: self.span(name) for name in self.spans})

    @property
    def remark(self) -> str:
        """Says in a sentence what the person did."""
        if self.decision == REJECTED:
            return f"A person rejected this: {self.reason.rstrip('.')}."
        deeds = [f"edited {', '.join(self.edited)}"] if self.edited else []
        if self.moved:
            deeds.append(f"placed the width of the {' and the '.join(self.moved)}")
        return f"A person {', and '.join(deeds) or 'accepted this'}."


def history(folder: Path, name: str) -> list[Revision]:
    """Reads the revisions of the film with the id `name` in a results folder, oldest first."""
    path = folder / FOLDER / f"{name}.json"
    try:
        return [Revision(**each) for each in json.loads(path.read_bytes())]
    except FileNotFoundError:
        return []
    except (ValueError, TypeError):
        raise InputError(f"{path} is damaged. Restore it, or move it away.") from None


def save(folder: Path, name: str, revisions: Sequence[Revision]) -> None:
    """Writes a film's revisions, so that they survive a power cut."""
    write_json(folder / FOLDER / f"{name}.json", list(map(dataclasses.asdict, revisions)))


def standing(revisions: Sequence[Revision], row: Row) -> Revision | None:
    """Returns the last of `revisions` if it decides anything, and is of the film in `row`."""
    latest = revisions[-1] if revisions else None
    is_of_film = latest and latest.film == row.get(FACTS, {}).get("film")
    return latest if latest and latest.decision and is_of_film else None


def current_row(folder: Path, row: Row) -> Row:
    """Returns the model's `row` as its film's review in a results folder leaves it."""
    if "film" not in row.get(FACTS, ()):
        return row
    return with_review(row, standing(history(folder, row["id"]), row))


def with_review(row: Row, revision: Revision | None) -> Row:
    """Lays a revision over the model's `row`."""
    if not revision:
        return row
    is_ok = row["status"] == "ok"
    found = {**row, **revision.cells, "reviewed": revision.decision, "model_ctr": row.get("ctr")}
    if found.get("ctr") != row.get("ctr") or not is_ok:
        found |= dict.fromkeys(cells.INTERVAL)
    if found.get("ctr"):
        ratio = found["heart_width_px"] / found["chest_width_px"]
        found["enlarged"] = cells.enlarged_cell(ratio, row["view"])
        found["view_source"] = row["view_source"] or "assumed"
    earlier = row["message"] if is_ok else f"The model flagged it: {row['message']}"
    is_flagged = revision.flags or revision.decision == REJECTED
    found["status"] = "flagged" if is_flagged else "ok"
    found["message"] = " ".join([revision.remark, *revision.flags, earlier]).strip()
    found[FACTS] = {**row[FACTS], "taken_in": revision.files, "shown_review": revision.time}
    return {column: value for column, value in found.items() if value is not None}
