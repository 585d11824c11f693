"""Films in; masks, ratios and a report out."""

import collections
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jcxr.errors import InputError
from jcxr.inference.loading import load
from jcxr.inference.segmenter import Prediction, Segmenter
from jcxr.io.files import write_text
from jcxr.io.film import Film
from jcxr.io.masks import write_mask
from jcxr.io.reader import read
from jcxr.io.tables import as_cell, read_table, write_table
from jcxr.parallel import map_films
from jcxr.reporting import overlays, report
from jcxr.workflows.inputs import find_inputs
from jcxr.workflows.outcome import Outcome

_COLUMNS = ("id", "status", "ctr", "message", "heart_width_px", "chest_width_px", "view", "file")
_PICTURES = 48  # Of the first films, and as many again of flagged ones.
_SYNTHETIC = "The model was trained on synthetic phantoms alone."


def predict(model: Path, paths: Sequence[Path], out: Path) -> Outcome:
    """A film that cannot be read gets a `failed` row, and the rest go on."""
    inputs = find_inputs(paths, out)
    _check_out(out, inputs)
    segmenter = load(model)
    for folder in out.glob("masks/*/"):  # Or a film that fails now would keep its old masks.
        for name in inputs:
            (folder / f"{name}.png").unlink(missing_ok=True)
    # Claims the folder, so that the same command is accepted after an interruption.
    write_table(out / "results.csv", _COLUMNS, ({"id": k, "file": v} for k, v in inputs.items()))
    rows, pictures, shown = [], {}, collections.Counter[str]()

    def segment(name: str) -> tuple[dict[str, Any], str | None]:
        row = {"id": name, "file": inputs[name]}
        try:
            film = read(inputs[name])
        except InputError as error:
            return {**row, "status": "failed", "message": str(error)}, None
        prediction = segmenter.predict(film)
        for structure, mask in prediction.masks.items():
            write_mask(out / "masks" / structure / f"{name}.png", mask)
        row |= _describe(film, prediction, segmenter)
        if shown[row["status"]] >= _PICTURES:
            return row, None
        return row, overlays.outlines(film, prediction.masks, prediction.measurement)

    for row, picture in map_films(segment, list(inputs), "Segmenting"):
        rows.append(row)
        if picture and shown[row["status"]] < _PICTURES:
            pictures[row["id"]] = picture
        shown[row["status"]] += 1
    write_table(out / "results.csv", _COLUMNS, rows)
    page = report.prediction_page(
        rows, pictures, segmenter.structures, synthetic=segmenter.synthetic
    )
    write_text(out / "report.html", page)
    counts = ", ".join(f"{shown[status]} {status}" for status in ("ok", "flagged", "failed"))
    lines = [_SYNTHETIC] if segmenter.synthetic else []
    if len(rows) == 1 and rows[0].get("ctr"):
        lines.append(f"CTR {rows[0]['ctr']:.3f}")
    lines.append(f"{counts}. Report: {out / 'report.html'}")
    return Outcome("\n".join(lines), [row["message"] for row in rows if row["status"] == "failed"])


def _describe(film: Film, prediction: Prediction, segmenter: Segmenter) -> dict[str, Any]:
    messages = [*prediction.flags, *([_SYNTHETIC] if segmenter.synthetic else [])]
    row: dict[str, Any] = {"status": "flagged" if prediction.flags else "ok", "view": film.view}
    if measured := prediction.measurement:
        widths = {"heart_width_px": measured.heart.width, "chest_width_px": measured.chest.width}
        row |= {"ctr": round(measured.ctr, 4), **widths}
        if film.view.startswith("AP"):
            messages.append("An AP film magnifies the heart: do not compare its CTR with 0.50.")
    return {**row, "message": " ".join(messages)}


def _check_out(out: Path, inputs: Mapping[str, str]) -> None:
    """Predictions may replace earlier ones for the same films, and nothing else."""
    table = out / "results.csv"
    if table.is_file() and table.read_bytes().startswith(b"id,status,ctr,"):
        files = {as_cell(name).strip(): as_cell(file) for name, file in inputs.items()}
        done = [row for row in read_table(table).values() if row["status"] != "failed"]
        if lost := [row["id"] for row in done if files.get(row["id"]) != row.get("file")]:
            raise InputError(
                f"{out} holds results of other films, such as {lost[0]}. Choose a new --out."
            )
    elif out.is_file() or any((out / n).exists() for n in ("masks", "report.html", "results.csv")):
        raise InputError(f"{out} holds other work, which this would overwrite. Choose a new --out.")
