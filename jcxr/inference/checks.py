"""Reads what a network's film checks say of a picture, and which view it is taken to have."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from jcxr.data import film_checks as heads
from jcxr.data.film_labels import Head
from jcxr.evaluation.film_labels import FilmLabel
from jcxr.inference.orientation import Orientation
from jcxr.io.views import FRONTAL_VIEWS, UNCLEAR

_MIN_FRONTAL = 0.5
_MAX_FAULT = 0.15  # The probability of a cut or a cover. Sound films lie far below it.
_MIN_SURE_VIEW = 0.6
_MIN_TILT = 8  # In degrees. Up to here widths are horizontal, as readers measure them.
MAX_TILT = 30


class Checks(NamedTuple):
    """Holds the verdicts of the film checks on one picture.

    Attributes:
        picture: one of the classes of `film_checks.PICTURE`.
        orientation: what would make it upright, with bone bright.
        as_shown: the probability that it is so already.
        tilt: in degrees, clockwise. It is 0 for a film that is nearly upright.
    """

    picture: str
    orientation: Orientation
    as_shown: float
    tilt: float
    is_cut_off: bool
    is_covered: bool


def read_checks(labels: Mapping[str, FilmLabel]) -> Checks | None:
    """Returns the verdicts among a segmenter's `labels`, or None if it has no film checks."""
    if not heads.has_checks(label.head for label in labels.values()):
        return None

    def scores(head: Head) -> np.ndarray:
        return labels[head.column].scores

    frontal, lateral, other = scores(heads.PICTURE)
    picture = heads.FRONTAL
    if frontal < _MIN_FRONTAL:
        picture = heads.LATERAL if lateral > other else heads.OTHER
    turns, negative = scores(heads.TURNS), scores(heads.NEGATIVE)
    tilt = float(scores(heads.TILT) @ heads.TILTS)
    return Checks(
        picture=picture,
        orientation=Orientation(int(turns.argmax()), bool(negative.argmax())),
        as_shown=float(turns[0] * negative[0]),
        tilt=round(tilt) if abs(tilt) > _MIN_TILT else 0,
        is_cut_off=bool(scores(heads.CUT_OFF)[1] > _MAX_FAULT),
        is_covered=bool(scores(heads.COVERED)[1] > _MAX_FAULT),
    )


def predicted_view(labels: Mapping[str, FilmLabel], checks: Checks | None) -> str:
    """Returns the view that a segmenter's `labels` give: PA, AP, LATERAL, or UNCLEAR if unsure.

    It is empty if no head tells PA from AP, or if the picture is no chest film.
    """
    if checks and checks.picture != heads.FRONTAL:
        return "LATERAL" if checks.picture == heads.LATERAL else ""
    label = labels.get(heads.VIEW.column)
    if not label or not set(FRONTAL_VIEWS) <= set(label.head.classes):
        return ""
    sure = [view for view in FRONTAL_VIEWS if label.probabilities[view] >= _MIN_SURE_VIEW]
    return sure[0] if sure else UNCLEAR
