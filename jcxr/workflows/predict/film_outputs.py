"""Names and encodes what `predict` writes of one film. Paths are relative to the results folder."""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jcxr.data.film_labels import Head
from jcxr.evaluation.ctr import Measurement
from jcxr.evaluation.zones import ZONES
from jcxr.imaging.structures import Structures, names_with_unions, related_names, sort_structures
from jcxr.inference.lesions import Lesions
from jcxr.inference.prediction import Prediction
from jcxr.io.masks import encode_greys, encode_mask
from jcxr.methods.bone_suppression import Suppression
from jcxr.reporting import text

COLUMNS = (
    *("id", "status", "ctr", "message", "heart_width_px", "chest_width_px", "view", "file"),
    *("enlarged", "quality", "heart_width_mm", "chest_width_mm", "spacing_source"),
    *("view_source", "ctr_low", "ctr_high", "ctr_uncertainty", "tilt"),
)
# The columns that follow from the masks of the heart and the lungs.
MEASUREMENTS = (
    *("ctr", "enlarged", "heart_width_px", "chest_width_px"),
    *("ctr_low", "ctr_high", "ctr_uncertainty", "tilt"),
    *("heart_width_mm", "chest_width_mm", "spacing_source"),
)


@dataclasses.dataclass(frozen=True)
class ResultsSchema:
    """Describes what a model's results look like.

    Attributes:
        columns: of `results.csv`.
        structures: the model's outputs, of which some are `lesions`.
        caveat: what every row and the report must say of the model.
        overlays: whether each film has an overlay file.
        labels: the columns of `cases.csv` that the model predicts.
        model_labelled: the structures that it learned from a model's outlines alone.
    """

    columns: Sequence[str]
    structures: Sequence[str]
    lesions: Sequence[str]
    caveat: str
    overlays: bool
    labels: Sequence[str] = ()
    model_labelled: Sequence[str] = ()

    @functools.cached_property
    def mask_names(self) -> list[str]:
        """Lists the model's structures, with the sides and unions that must agree with them."""
        return sort_structures(other for name in self.structures for other in related_names(name))

    def files(self, name: str) -> list[str]:
        """Lists all the files that a film's row speaks for, whichever flags wrote them."""
        return [
            *(mask_file(structure, name) for structure in self.mask_names),
            *(heat_file(lesion, name) for lesion in self.lesions),
            *([] if self.structures else [suppressed_file(name)]),
            *(stages_file(name), overlay_file(name), seg_file(name), sr_file(name)),
        ]


def mask_file(structure: str, name: str) -> str:
    """Returns the path of one mask of the film with the id `name`."""
    return f"masks/{structure}/{name}.png"


def heat_file(lesion: str, name: str) -> str:
    """Returns the path of one of a film's heat maps."""
    return f"heat/{lesion}/{name}.png"


def suppressed_file(name: str) -> str:
    """Returns the path of a film without its bones."""
    return f"suppressed/{name}.png"


def stages_file(name: str) -> str:
    """Returns the path of the sheet of the model's stages for a film."""
    return f"stages/{name}.png"


def overlay_file(name: str) -> str:
    """Returns the path of a film with its outlines."""
    return f"overlays/{name}.jpg"


def seg_file(name: str) -> str:
    """Returns the path of a film's DICOM segmentation."""
    return f"dicom/seg/{name}.dcm"


def sr_file(name: str) -> str:
    """Returns the path of a film's DICOM measurement report."""
    return f"dicom/sr/{name}.dcm"


def pictures_of_any_model(folder: Path, name: str) -> list[str]:
    """Lists where a results folder may have a film's masks, heat maps or picture without bones."""
    return [
        *(mask_file(path.name, name) for path in folder.glob("masks/*/")),
        *(heat_file(path.name, name) for path in folder.glob("heat/*/")),
        suppressed_file(name),
    ]


def columns(lesions: Sequence[str], heads: Sequence[Head]) -> list[str]:
    """Lists the columns of `results.csv` for a model that finds `lesions` and has `heads`."""
    facts = ("found", "score", *ZONES)
    of_lesions = [f"{name}_{fact}" for name in lesions for fact in facts]
    return [*COLUMNS, *of_lesions, *(column for head in heads for column in _head_columns(head))]


def _head_columns(head: Head) -> list[str]:
    """Names the column of a head's predicted value, and then those of its probabilities."""
    value = text.predicted_column(head.column)
    return [value, *(f"{value}_{name}" for name in head.classes)]


def describe(result: Prediction | Suppression, view_source: str = "") -> dict[str, Any]:
    """Returns a film's cells of `results.csv`.

    Args:
        view_source: what stated the film's view, if anything did.
    """
    row: dict[str, Any] = {
        "status": "flagged" if result.flags else "ok",
        "message": " ".join(result.flags + result.notes),
        "view": result.film.view,
        "view_source": view_source,
    }
    if isinstance(result, Suppression):
        return row
    if not result.film.view:
        assumed = "assumed" if result.measurement else ""
        row |= {"view": result.view, "view_source": "predicted" if result.view else assumed}
    if result.estimate.uncertainty is not None:
        row["ctr_uncertainty"] = round(result.estimate.uncertainty, 4)
    row["quality"] = round(result.quality, 4)
    for name, lesions in _known_lesions(result).items():
        row[f"{name}_found"] = "yes" if result.masks[name].any() else "no"
        figures = {"score": lesions.score, **lesions.shares}
        row |= {f"{name}_{key}": round(value, 6) for key, value in figures.items()}
    for label in result.labels.values():
        cells = [label.value, *(round(score, 6) for score in label.scores.tolist())]
        row |= zip(_head_columns(label.head), cells, strict=True)
    if result.measurement:
        row |= _ctr_cells(result, result.measurement)
    return row


def _ctr_cells(result: Prediction, measured: Measurement) -> dict[str, Any]:
    film = result.film
    cells: dict[str, Any] = {
        "ctr": round(measured.ctr, 4),
        "enlarged": {True: "yes", False: "no", None: "not comparable"}[result.enlarged],
    }
    if interval := result.ctr_interval:
        cells |= {"ctr_low": round(interval[0], 4), "ctr_high": round(interval[1], 4)}
    if measured.chest.tilt:
        cells["tilt"] = measured.chest.tilt
    for name, span in (("heart", measured.heart), ("chest", measured.chest)):
        cells[f"{name}_width_px"] = span.width
        if film.spacing_mm:
            cells[f"{name}_width_mm"] = round(span.width * span.pixel_mm(film.spacing_mm), 1)
            cells["spacing_source"] = film.spacing_source
    return cells


def _known_lesions(prediction: Prediction) -> dict[str, Lesions]:
    """Returns the lesions to report. A flagged film is never said to be free of one."""
    lesions = prediction.lesions.items()
    return {name: found for name, found in lesions if name not in prediction.unknown}


def encode_pictures(name: str, result: Prediction | Suppression) -> dict[str, bytes]:
    """Encodes a film's masks and heat maps, or its picture without bones, by file name."""
    if isinstance(result, Suppression):
        return {suppressed_file(name): encode_greys(result.suppressed, np.uint16)}
    files = {
        mask_file(structure, name): encode_mask(mask)
        for structure, mask in result.masks.items()
        if structure not in result.unknown
    }
    for structure, lesions in _known_lesions(result).items():
        files[heat_file(structure, name)] = encode_greys(lesions.heat)
    return files


def encode_dicom(
    name: str, prediction: Prediction, model_name: str, model_digest: str
) -> dict[str, bytes]:
    """Encodes a film's segmentation and any measurement report, by their files' names."""
    from jcxr.io.dicom import derived, seg, sr  # highdicom takes half a second to import.

    film = prediction.film
    source = derived.read_source_image(film.source)
    model = derived.ModelId(model_name, model_digest)
    masks = {each: prediction.masks[each] for each in Structures.of(prediction.masks).names}
    lesions = names_with_unions(prediction.lesions)
    files = {seg_file(name): seg.encode_seg(source, masks, lesions=lesions, model=model)}
    measured = prediction.measurement
    if not measured:
        return files
    facts = [f"Millimetres are from {film.spacing_source}."] if film.spacing_mm else []
    if interval := prediction.ctr_interval:
        facts.append("The CTR's 90% interval is from {:.3f} to {:.3f}.".format(*interval))
    files[sr_file(name)] = sr.encode_sr(
        source,
        ctr=round(measured.ctr, 4),
        heart=measured.heart,
        chest=measured.chest,
        pixel_mm=measured.chest.pixel_mm(film.spacing_mm) if film.spacing_mm else None,
        comments=[*prediction.notes, *facts, "jcxr is research software, not a medical device."],
        model=model,
    )
    return files
