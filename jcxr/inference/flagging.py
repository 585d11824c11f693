"""A prediction's flags, which withhold the CTR, and its notes, which do not."""

from typing import NamedTuple

from jcxr.evaluation.ctr import Measurement, can_measure
from jcxr.imaging.morphology import bounding_box
from jcxr.imaging.structures import ANATOMY, Masks, names_with_unions
from jcxr.inference.quality import MIN_QUALITY, Quality
from jcxr.io.film import OTHER_MODALITIES, Film
from jcxr.io.views import OTHER_VIEWS, UNCLEAR

BLANK = "The film is blank."
MIN_FILM_SIDE = 64  # Below it, one pixel is over 0.02 of a CTR.

_MIN_CTR = 0.2
_HEART_ON_THE_RIGHT = -0.02  # A `heart_offset` below this is on the patient's right.
_TURNS = {1: "a quarter turn anticlockwise", 2: "half a turn", 3: "a quarter turn clockwise"}


class FlagWording(NamedTuple):
    """Holds the text by which a method can name the stage that a flag comes from.

    Attributes:
        blank: the flag of a blank film.
        prefix: goes before each of the `mask_flags`.
    """

    blank: str = BLANK
    prefix: str = ""


def header_flags(film: Film) -> tuple[str, ...]:
    """Flags a film whose modality, view or size rules a measurement out."""
    if film.modality in OTHER_MODALITIES:
        return (f"This is not a chest radiograph: its modality is {film.modality}.",)
    if film.view in OTHER_VIEWS:
        return (f"This is a lateral, oblique or other special film: its view is {film.view}.",)
    if min(film.pixels.shape) < MIN_FILM_SIDE:
        return (f"The film is too small to measure: a side has under {MIN_FILM_SIDE} pixels.",)
    return ()


def mask_flags(masks: Masks, quality: Quality, turns: int) -> tuple[str, ...]:
    """Flags a film that is turned, lacks an organ, or has lungs of low quality.

    Args:
        turns: the quarter turns, anticlockwise, that made the film an upright chest.
    """
    if turns:
        how = "upside down" if turns == 2 else "sideways"
        return (f"The film is {how}. Give it {_TURNS[turns]}.",)
    missing = [name for name, mask in masks.items() if name in ANATOMY and not mask.any()]
    if missing:
        weakness = f"no {' or '.join(missing).replace('_', ' ')} was found"
    elif "lungs" in names_with_unions(masks) and quality.score < MIN_QUALITY:
        weakness = quality.weakness
    else:
        return ()
    return (f"This may not be a frontal chest film, or is too hard a one: {weakness}.",)


def ctr_flags(measurement: Measurement | None) -> tuple[str, ...]:
    """Flags a film whose masks gave no CTR, or one that no heart could have."""
    if not measurement:
        return ("The heart does not lie between the lungs.",)
    if measurement.ctr < _MIN_CTR:
        return ("The heart that was found is too narrow to be one.",)
    return ()


def heart_offset(masks: Masks) -> float | None:
    """Measures how far the heart's middle lies to the picture's right of the chest's middle.

    Returns:
        The distance in chest widths, or None if `masks` do not include the heart and the lungs.
    """
    if not can_measure(masks):
        return None
    _, heart = bounding_box(masks["heart"])
    _, chest = bounding_box(masks["lungs"])
    heart_middle = (heart.start + heart.stop) / 2
    chest_middle = (chest.start + chest.stop) / 2
    return float((heart_middle - chest_middle) / (chest.stop - chest.start))


def notes(
    film: Film, *, measured: bool, negative: bool, heart_offset: float | None, swapped: bool
) -> tuple[str, ...]:
    """Lists what the reader of a film's result should know, though it is not flagged.

    Args:
        measured: whether it has a CTR.
        negative: whether it was inverted.
        heart_offset: from the function of that name.
        swapped: whether left and right were exchanged, because it is stored mirrored.
    """
    notes = []
    if negative:
        notes.append("The film is a negative, and was inverted.")
    if measured and film.view == "AP":
        notes.append("An AP film magnifies the heart: its CTR is not comparable with 0.50.")
    if measured and film.view == UNCLEAR:
        notes.append("Its view is not understood, so its CTR is not compared with 0.50.")
    if swapped:
        notes.append("The film is stored mirrored: the left lung is on the picture's left.")
    elif heart_offset is not None and heart_offset < _HEART_ON_THE_RIGHT:
        notes.append("The heart lies to the picture's left. If it is mirrored, swap the two sides.")
    return tuple(notes)
