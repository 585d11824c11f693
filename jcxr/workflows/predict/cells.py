"""Names and fills the columns of `results.csv`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jcxr.data.film_labels import Head
from jcxr.evaluation.ctr import Measurement, is_enlarged
from jcxr.evaluation.zones import ZONES
from jcxr.imaging.morphology import bounding_box
from jcxr.imaging.structures import Masks, Structures, sort_structures
from jcxr.inference.prediction import Prediction
from jcxr.methods.bone_suppression import Suppression
from jcxr.reporting import text

Row = Mapping[str, Any]

_COLUMNS = (
    *("id", "status", "ctr", "message", "heart_width_px", "chest_width_px", "view", "file"),
    *("enlarged", "quality", "heart_width_mm", "chest_width_mm", "spacing_source"),
    *("view_source", "ctr_low", "ctr_high", "ctr_uncertainty", "tilt"),
    *("patient", "study", "reviewed", "model_ctr"),
)
INTERVAL = ("ctr_low", "ctr_high", "ctr_uncertainty")
# The columns that follow from the masks of the heart and the lungs.
MEASUREMENTS = (
    *("ctr", "enlarged", "heart_width_px", "chest_width_px", "tilt", *INTERVAL),
    *("heart_width_mm", "chest_width_mm", "spacing_source"),
)
_EXTENT = ("area_px", "area_mm2", "box_x", "box_y", "box_width", "box_height")


def columns(structures: Structures, heads: Sequence[Head]) -> list[str]:
    """Lists the columns of `results.csv` for a model of `structures` that has `heads`."""
    return [
        *_COLUMNS,
        *(column for name in structures.lesions for column in lesion_columns(name)),
        *(column for head in heads for column in _head_columns(head)),
        *(c for name in sort_structures(structures.supervised) for c in extent_columns(name)),
    ]


def lesion_columns(name: str) -> list[str]:
    """Names the columns that say whether and where a lesion was found."""
    return [f"{name}_{fact}" for fact in ("found", "score", *ZONES)]


def extent_columns(name: str) -> list[str]:
    """Names the columns of a structure's area and bounding box."""
    return [f"{name}_{fact}" for fact in _EXTENT]


def _head_columns(head: Head) -> list[str]:
    """Names the column of a head's predicted value, and then those of its probabilities."""
    value = text.predicted_column(head.column)
    return [value, *(f"{value}_{name}" for name in head.classes)]


def describe(result: Prediction | Suppression, view_source: str = "") -> dict[str, Any]:
    """Returns a film's cells of `results.csv`, as the model has them.

    Args:
        view_source: what stated the film's view, if anything did.
    """
    film = result.film
    row: dict[str, Any] = {
        "status": "flagged" if result.flags else "ok",
        "message": " ".join(result.flags + result.notes),
        "view": film.view,
        "view_source": view_source,
    }
    if isinstance(result, Suppression):
        return row
    if not film.view:
        assumed = "assumed" if result.measurement else ""
        row |= {"view": result.view, "view_source": "predicted" if result.view else assumed}
    if result.estimate.uncertainty is not None:
        row["ctr_uncertainty"] = round(result.estimate.uncertainty, 4)
    row["quality"] = round(result.quality, 4)
    masks = result.known_masks
    for name in result.lesions.keys() & masks.keys():
        figures = {"score": result.lesions[name].score, **result.lesions[name].shares}
        row |= lesion_cells(name, masks[name], figures)
    for label in result.labels.values():
        cells = [label.value, *(round(score, 6) for score in label.scores.tolist())]
        row |= zip(_head_columns(label.head), cells, strict=True)
    if result.measurement:
        row |= ctr_cells(result.measurement, film.spacing_mm, film.spacing_source)
        row["enlarged"] = enlarged_cell(result.measurement.ctr, result.view)
    if interval := result.ctr_interval:
        row |= {"ctr_low": round(interval[0], 4), "ctr_high": round(interval[1], 4)}
    return row | extent_cells(masks, film.spacing_mm)


def enlarged_cell(ctr: float, view: str) -> str:
    """Says whether a heart is enlarged, where its view allows that."""
    return text.CALLS[is_enlarged(ctr, view)]


def ctr_cells(
    measured: Measurement, spacing_mm: tuple[float, float] | None, spacing_source: str
) -> dict[str, Any]:
    """Returns the cells of a CTR and its widths."""
    cells: dict[str, Any] = {"ctr": round(measured.ctr, 4)}
    if measured.chest.tilt:
        cells["tilt"] = measured.chest.tilt
    for name, span in (("heart", measured.heart), ("chest", measured.chest)):
        cells[f"{name}_width_px"] = span.width
        if spacing_mm:
            cells[f"{name}_width_mm"] = round(span.width * span.pixel_mm(spacing_mm), 1)
            cells["spacing_source"] = spacing_source
    return cells


def lesion_cells(name: str, mask: np.ndarray, figures: Mapping[str, float]) -> dict[str, Any]:
    """Returns whether a lesion was found, with its `figures` under their columns."""
    cells = {f"{name}_{key}": round(value, 6) for key, value in figures.items()}
    return {f"{name}_found": "yes" if mask.any() else "no", **cells}


def extent_cells(masks: Masks, spacing_mm: tuple[float, float] | None) -> dict[str, Any]:
    """Returns the area of each mask, and the bounding box of each that is not empty."""
    cells: dict[str, Any] = {}
    for name, mask in masks.items():
        rows, columns = bounding_box(mask)
        cells[f"{name}_area_px"] = area = int(np.count_nonzero(mask[rows, columns]))
        if spacing_mm:
            cells[f"{name}_area_mm2"] = round(area * spacing_mm[0] * spacing_mm[1], 1)
        if area:
            box = columns.start, rows.start, columns.stop - columns.start, rows.stop - rows.start
            cells |= zip(extent_columns(name)[2:], map(int, box), strict=True)
    return cells
