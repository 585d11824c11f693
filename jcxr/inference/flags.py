"""What a prediction says of itself: flags, which withhold the CTR, and notes, which do not."""

from jcxr.evaluation.ctr import Measurement
from jcxr.imaging.structures import ANATOMY, Masks, names_with_unions
from jcxr.inference.quality import Quality
from jcxr.io.film import OTHER_MODALITIES, Film
from jcxr.io.views import OTHER_VIEWS, UNCLEAR

BLANK = "The film is blank."
LEAST_QUALITY = 0.8
LEAST_SIDE = 64  # Below it, one pixel is over 0.02 of a CTR.

_LEAST_CTR = 0.2
_HEART_ON_THE_RIGHT = -0.02  # In chest widths.


def header_flags(film: Film) -> tuple[str, ...]:
    if film.modality in OTHER_MODALITIES:
        return (f"This is not a chest radiograph: its modality is {film.modality}.",)
    if film.view in OTHER_VIEWS:
        return (f"This is a lateral, oblique or other special film: its view is {film.view}.",)
    if min(film.pixels.shape) < LEAST_SIDE:
        return (f"The film is too small to measure: a side has under {LEAST_SIDE} pixels.",)
    return ()


def picture_flags(masks: Masks, quality: Quality, turns: int) -> tuple[str, ...]:
    """`turns` counts the quarter turns, anticlockwise, that made the picture an upright chest."""
    if turns:
        how = "upside down" if turns == 2 else "sideways"
        advice = {
            1: "a quarter turn anticlockwise",
            2: "half a turn",
            3: "a quarter turn clockwise",
        }
        return (f"The film is {how}. Give it {advice[turns]}.",)
    missing = [name for name, mask in masks.items() if name in ANATOMY and not mask.any()]
    if missing:
        weakness = f"no {' or '.join(missing).replace('_', ' ')} was found"
    elif "lungs" in names_with_unions(masks) and quality.score < LEAST_QUALITY:
        weakness = quality.weakness
    else:
        return ()
    return (f"This may not be a frontal chest film, or is too hard a one: {weakness}.",)


def ratio_flags(measurement: Measurement | None) -> tuple[str, ...]:
    if not measurement:
        return ("The heart does not lie between the lungs.",)
    if measurement.ctr < _LEAST_CTR:
        return ("The heart that was found is too narrow to be one.",)
    return ()


def notes(
    film: Film, *, measured: bool, negative: bool, heart_offset: float | None, swapped: bool
) -> tuple[str, ...]:
    """`heart_offset` is None if no heart was looked for."""
    said = ["The film is a negative, and was inverted."] if negative else []
    if measured and film.view == "AP":
        said.append("An AP film magnifies the heart: its CTR is not comparable with 0.50.")
    if measured and film.view == UNCLEAR:
        said.append("Its view is not understood, so its CTR is not compared with 0.50.")
    if swapped:
        said.append("The film is stored mirrored: the left lung is on the picture's left.")
    elif heart_offset is not None and heart_offset < _HEART_ON_THE_RIGHT:
        said.append("The heart lies to the picture's left. If it is mirrored, swap the two sides.")
    return tuple(said)
