"""Defines the film checks: heads that say whether a picture is a whole, upright, frontal film.

They are film-level heads with fixed classes. Their labels come from the faults that training
simulates, and what they say comes out as flags, not as columns.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from jcxr.data.case import Case
from jcxr.data.film_labels import Head
from jcxr.io.film import OTHER_MODALITIES
from jcxr.io.views import FRONTAL_VIEWS, LATERAL_VIEWS

FRONTAL, LATERAL, OTHER = "frontal", "lateral", "other"
TILTS = tuple(range(-48, 49, 8))  # In degrees, clockwise.

PICTURE = Head("check_picture", (FRONTAL, LATERAL, OTHER))
# The quarter turns, anticlockwise, that would make it upright.
TURNS = Head("check_turns", ("0", "1", "2", "3"))
NEGATIVE = Head("check_negative", ("no", "yes"))
TILT = Head("check_tilt", tuple(map(str, TILTS)))
CUT_OFF = Head("check_cut_off", ("no", "yes"))
COVERED = Head("check_covered", ("no", "yes"))
CHECKS = (PICTURE, TURNS, NEGATIVE, TILT, CUT_OFF, COVERED)

# This one is an ordinary head, which learns the views that `cases.csv` gives.
VIEW = Head("view", tuple(sorted(FRONTAL_VIEWS)))

_MIN_FILMS_OF_A_VIEW = 20


def has_checks(heads: Iterable[Head]) -> bool:
    """Says whether `heads` include the film checks."""
    return set(CHECKS) <= set(heads)


def without_checks(heads: Iterable[Head]) -> tuple[Head, ...]:
    """Returns the `heads` that predict a column of `cases.csv`."""
    return tuple(head for head in heads if head not in CHECKS)


def with_checks(heads: Sequence[Head], cases: Sequence[Case]) -> tuple[Head, ...]:
    """Adds the film checks to `heads`, and a head for the view if `cases` can teach one."""
    views = [case.view for case in cases if case.split in (None, "train")]
    can_learn = all(views.count(view) >= _MIN_FILMS_OF_A_VIEW for view in VIEW.classes)
    is_there = any(head.column == VIEW.column for head in heads)
    return (*heads, *([VIEW] if can_learn and not is_there else []), *CHECKS)


def picture_kind(case: Case) -> str:
    """Returns the class of `PICTURE` that a case's view and modality in `cases.csv` give."""
    if case.columns.get("modality", "").strip().upper() in OTHER_MODALITIES:
        return OTHER
    return LATERAL if case.view in LATERAL_VIEWS else FRONTAL


def one_hot(head: Head, value: str | int | None) -> np.ndarray:
    """Returns the target (classes,) for a class's name or index, or all NaN for None."""
    if value is None:
        return np.full(len(head.classes), np.nan, np.float32)
    index = head.classes.index(value) if isinstance(value, str) else int(value)
    return np.eye(len(head.classes), dtype=np.float32)[index]


def tilt_target(degrees: float) -> np.ndarray:
    """Shares an angle between the two nearest classes of `TILT`, so that their mean is it."""
    distances = np.abs(np.clip(degrees, TILTS[0], TILTS[-1]) - np.array(TILTS, np.float32))
    return np.maximum(1 - distances / (TILTS[1] - TILTS[0]), 0).astype(np.float32)
