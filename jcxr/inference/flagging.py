"""A prediction's flags, which withhold the CTR, and its notes, which do not."""

from typing import NamedTuple

from jcxr.data.film_checks import LATERAL, OTHER
from jcxr.evaluation.ctr import Measurement, can_measure
from jcxr.imaging.morphology import bounding_box
from jcxr.imaging.structures import ANATOMY, Masks, names_with_unions
from jcxr.inference.checks import MAX_TILT, Checks
from jcxr.inference.quality import LARGE_ORGANS, MIN_QUALITY, Quality
from jcxr.io.film import OTHER_MODALITIES, Film
from jcxr.io.views import OTHER_VIEWS, UNCLEAR

BLANK = "The film is blank."
MIN_FILM_SIDE = 64  # Below it, one pixel is over 0.02 of a CTR.
MAX_UNCERTAINTY = 0.06  # A CTR whose interval reaches further is withheld.

_MIN_CTR = 0.2
# In pixels. A smaller chest is blurrier than any that intervals are fitted to.
_MIN_CHEST_WIDTH = 80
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
    if flags := view_flags(film.view):
        return flags
    if min(film.pixels.shape) < MIN_FILM_SIDE:
        return (f"The film is too small to measure: a side has under {MIN_FILM_SIDE} pixels.",)
    return ()


def view_flags(view: str) -> tuple[str, ...]:
    """Flags a stated view that is not frontal."""
    flag = f"This is a lateral, oblique or other special film: its view is {view}."
    return (flag,) if view in OTHER_VIEWS else ()


def check_flags(checks: Checks | None) -> tuple[str, ...]:
    """Flags what the film checks find wrong with a picture, once it has been put upright."""
    if not checks:
        return ()
    faults = {
        "This looks like a lateral film.": checks.picture == LATERAL,
        "This does not look like a chest radiograph.": checks.picture == OTHER,
        "This does not look like an upright chest, however it is turned.": checks.as_shown < 0.5,
        f"The chest is tilted by over {MAX_TILT} degrees.": abs(checks.tilt) > MAX_TILT,
        "Part of the chest is cut off.": checks.is_cut_off,
        "Part of the chest is covered.": checks.is_covered,
    }
    return tuple(flag for flag, is_found in faults.items() if is_found)[:1]


def turn_flags(turns: int) -> tuple[str, ...]:
    """Flags a film that took `turns` quarter turns, anticlockwise, to be an upright chest."""
    if not turns:
        return ()
    how = "upside down" if turns == 2 else "sideways"
    return (f"The film is {how}. Give it {_TURNS[turns]}.",)


def mask_flags(masks: Masks, quality: Quality, min_quality: float = MIN_QUALITY) -> tuple[str, ...]:
    """Flags a film that lacks an organ, or has lungs of low quality.

    A missing clavicle counts only for a model that has no lungs or heart.
    """
    needed = masks.keys() & LARGE_ORGANS or ANATOMY
    missing = [name for name, mask in masks.items() if name in needed and not mask.any()]
    if missing:
        weakness = f"no {' or '.join(missing).replace('_', ' ')} was found"
    elif "lungs" in names_with_unions(masks) and quality.score < min_quality:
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


def interval_flags(
    measurement: Measurement, uncertainty: float, organ: str, side: str
) -> tuple[str, ...]:
    """Flags a CTR that is too uncertain, and names the cause.

    Args:
        organ, side: the least clear border: of the "heart" or "chest", on the patient's `side`.
    """
    width = measurement.chest.width
    if width < _MIN_CHEST_WIDTH:
        return (f"The film is too small to measure: the chest is only {width} pixels wide.",)
    if uncertainty <= MAX_UNCERTAINTY:
        return ()
    border = f"heart's {side} border" if organ == "heart" else f"{side} chest wall"
    return (f"The {border} is hidden or unclear, so the CTR could be off by {uncertainty:.2f}.",)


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
    film: Film,
    measured: Measurement | None,
    *,
    predicted_view: str,
    negative: bool,
    heart_offset: float | None,
    swapped: bool,
) -> tuple[str, ...]:
    """Lists what the reader of a film's result should know, though it is not flagged.

    Args:
        measured: its CTR, if it has one.
        predicted_view: counts if the film states none.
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
    if measured and not film.view and predicted_view == "AP":
        notes.append("It looks like an AP film, whose CTR is not comparable with 0.50.")
    if measured and not film.view and predicted_view == UNCLEAR:
        notes.append("It may be PA or AP, so its CTR is not compared with 0.50.")
    if measured and (tilt := measured.chest.tilt):
        notes.append(
            f"The chest is tilted by {abs(tilt):.0f} degrees, and was measured along its axis."
        )
    if swapped:
        notes.append("The film is stored mirrored: the left lung is on the picture's left.")
    elif heart_offset is not None and heart_offset < _HEART_ON_THE_RIGHT:
        notes.append("The heart lies to the picture's left. If it is mirrored, swap the two sides.")
    return tuple(notes)
