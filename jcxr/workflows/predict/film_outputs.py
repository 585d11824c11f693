"""Names and encodes what `predict` writes of one film. Paths are relative to the results folder."""

import dataclasses
import functools
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from jcxr.imaging.morphology import bounding_box, enclosing_box
from jcxr.imaging.structures import (
    LUNG_FIELDS,
    Structures,
    names_with_unions,
    related_names,
    sort_structures,
)
from jcxr.inference.prediction import Prediction
from jcxr.io.masks import encode_greys, encode_mask
from jcxr.methods.bone_suppression import Suppression
from jcxr.reporting.overlays import add_caption

if TYPE_CHECKING:
    from jcxr.io.dicom.derived import ModelId

_CROP_MARGIN = 0.05  # Of the lungs' extent, on each side.
_CAPTURE_SIDE = 1536  # The most that a Secondary Capture has, in pixels.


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
        tags: the columns that hold a header's text, as the user asked.
        mask_table: whether masks go into one table, and not into files.
    """

    columns: Sequence[str]
    structures: Sequence[str]
    lesions: Sequence[str]
    caveat: str
    overlays: bool
    labels: Sequence[str] = ()
    model_labelled: Sequence[str] = ()
    tags: Sequence[str] = ()
    mask_table: bool = False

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
            stages_file(name),
            *files_drawn_from_masks(name),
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


def capture_file(name: str) -> str:
    """Returns the path of a film with its outlines, as a DICOM Secondary Capture."""
    return f"dicom/sc/{name}.dcm"


def crop_file(name: str) -> str:
    """Returns the path of a film that is cut to its lungs."""
    return f"crops/{name}.png"


def files_drawn_from_masks(name: str) -> list[str]:
    """Lists the files of a film that a change to its masks outdates."""
    return [overlay_file(name), crop_file(name), seg_file(name), sr_file(name), capture_file(name)]


def pictures_of_any_model(folder: Path, name: str) -> list[str]:
    """Lists where a results folder may have a film's masks, heat maps or picture without bones."""
    return [
        *(mask_file(path.name, name) for path in folder.glob("masks/*/")),
        *(heat_file(path.name, name) for path in folder.glob("heat/*/")),
        suppressed_file(name),
    ]


def encode_pictures(
    name: str, result: Prediction | Suppression, *, masks: bool
) -> dict[str, bytes]:
    """Encodes a film's heat maps and perhaps its `masks`, or its picture without bones, by name."""
    if isinstance(result, Suppression):
        return {suppressed_file(name): encode_greys(result.suppressed, np.uint16)}
    known = result.known_masks
    files = {mask_file(each, name): encode_mask(known[each]) for each in known} if masks else {}
    for lesion in filter(known.__contains__, result.lesions):
        files[heat_file(lesion, name)] = encode_greys(result.lesions[lesion].heat)
    return files


def encode_crop(name: str, prediction: Prediction, *, masked: bool) -> dict[str, bytes]:
    """Encodes the part of a film round its lungs, if it has any, with bone bright.

    Args:
        masked: whether all but the lungs is black.
    """
    lungs = prediction.masks["lungs"]
    if not lungs.any():
        return {}
    fields = [mask for each, mask in prediction.masks.items() if each in LUNG_FIELDS and mask.any()]

    def widened(span: slice) -> slice:
        margin = round(_CROP_MARGIN * (span.stop - span.start))
        return slice(max(span.start - margin, 0), span.stop + margin)

    box = tuple(map(widened, enclosing_box(list(map(bounding_box, fields)))))
    pixels = prediction.film.pixels[box]
    pixels = 1 - pixels if prediction.negative else pixels
    return {crop_file(name): encode_greys(pixels * lungs[box] if masked else pixels)}


def encode_dicom(
    name: str, prediction: Prediction, model: "ModelId", edited: Collection[str], *, capture: bool
) -> dict[str, bytes]:
    """Encodes a film's segmentation and any measurement report, by their files' names.

    Args:
        edited: the structures that a person changed.
        capture: whether to add the film with its outlines, as a Secondary Capture.
    """
    from jcxr.io.dicom import derived, seg, sr  # highdicom takes half a second to import.
    from jcxr.io.dicom.capture import encode_capture

    film, known = prediction.film, prediction.known_masks
    if not known:
        return {}
    source = derived.read_source_image(film.source)
    masks = {each: known[each] for each in Structures.of(known).names}
    lesions = names_with_unions(prediction.lesions)
    files = {
        seg_file(name): seg.encode_seg(source, masks, lesions=lesions, model=model, edited=edited)
    }
    measured = prediction.measurement
    if capture:
        words = [f"CTR {measured.ctr:.3f}"] if measured else []
        picture = prediction.overlay(longest_side=min(max(film.pixels.shape), _CAPTURE_SIDE))
        add_caption(
            picture,
            ". ".join([*words, *filter(None, [model.standing.capitalize()]), derived.CAUTION]),
        )
        files[capture_file(name)] = encode_capture(source, np.asarray(picture), model)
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
