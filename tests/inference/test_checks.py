"""Tests how the film checks, the view and the CTR's interval decide a prediction."""

import dataclasses

import numpy as np
import pytest

from jcxr import Film
from jcxr.data import film_checks as checks
from jcxr.evaluation.film_labels import FilmLabel
from jcxr.imaging.preprocessing import Preprocessing
from jcxr.imaging.structures import Structures
from jcxr.inference.context import FilmContext
from jcxr.inference.orientation import Orientation, orientations_to_try
from jcxr.inference.pipeline import Pipeline
from jcxr.inference.preprocessor import Preprocessor
from jcxr.inference.segmenter import Segmentation
from jcxr.reporting import report
from jcxr.workflows.predict.cells import describe
from tests.support import box, chest

MAPS = {name: np.float32(mask.repeat(4, 0).repeat(4, 1)) for name, mask in chest().items()}
FILM = Film(np.maximum(1 - MAPS["left_lung"] - MAPS["right_lung"], MAPS["heart"]))
SOUND = {"picture": "frontal", "turns": "0", "negative": "no", "tilt": "0"}
SOUND |= {"cut_off": "no", "covered": "no"}


class Checked:
    """A segmenter whose checks give `answers` for the film as stored, and else find no fault."""

    preprocess = Preprocessor(Preprocessing(128))

    def __init__(self, maps=MAPS, pa=0.99, **answers):
        self.maps, self.pa, self.answers, self.shown = maps, pa, answers, []
        self.structures = Structures(tuple(maps))

    def orientations(self, context):
        return orientations_to_try(self.structures)

    def segment(self, context, orientation):
        self.shown.append(orientation)
        answers = SOUND | (self.answers if orientation == Orientation() else {})
        labels = {
            head.column: FilmLabel(head, checks.one_hot(head, answers[head.column[6:]]))
            for head in checks.CHECKS
        }
        labels["view"] = FilmLabel(checks.VIEW, np.array([1 - self.pa, self.pa]))
        probabilities = np.stack(list(self.maps.values()))
        return Segmentation(probabilities, probabilities - 0.5, labels=labels)

    def predict(self, film=FILM):
        return Pipeline(self, self.preprocess, interval_scale=2).predict(FilmContext(film))


def test_a_sound_film_takes_one_pass_and_has_an_interval():
    segmenter = Checked()
    result = segmenter.predict()
    assert (segmenter.shown, result.flags, list(result.labels)) == ([Orientation()], (), ["view"])
    low, high = result.ctr_interval
    assert (low + high) / 2 == pytest.approx(10 / 24) and high - low == pytest.approx(2 * 2 * 0.015)
    row = describe(result)
    assert (row["ctr_low"], row["ctr_high"]) == (round(low, 4), round(high, 4))


@pytest.mark.parametrize(
    ("answers", "flag"),
    [
        ({"picture": "lateral", "turns": "1"}, "lateral film"),
        ({"picture": "other", "cut_off": "yes"}, "not look like a chest radiograph"),
        ({"tilt": "-40"}, "tilted by over 30"),
        ({"cut_off": "yes"}, "cut off"),
        ({"covered": "yes"}, "covered"),
    ],
)
def test_a_fault_is_named_after_one_pass(answers, flag):
    segmenter = Checked(**answers)
    result = segmenter.predict()
    assert [flag in each for each in result.flags] == [True]
    assert (result.ctr, result.ctr_interval, len(segmenter.shown)) == (None, None, 1)


def test_a_turned_or_negative_film_takes_one_more_pass():
    turned, negative = Checked(turns="3"), Checked(negative="yes")
    assert "quarter turn clockwise" in turned.predict().flags[0]
    assert negative.predict(Film(1 - FILM.pixels)).notes == (
        "The film is a negative, and was inverted.",
    )
    assert (turned.shown[1:], negative.shown[1:]) == ([(3, False)], [(0, True)])


@pytest.mark.parametrize(("tilt", "used"), [("8", 0), ("-16", -16)])
def test_only_a_plain_tilt_changes_the_axis(tilt, used):
    result = Checked(tilt=tilt).predict()
    assert (result.measurement.chest.tilt, describe(result).get("tilt", 0)) == (used, used)
    assert ["tilted by 16 degrees" in note for note in result.notes] == [True] * bool(used)


@pytest.mark.parametrize(
    ("stated", "pa", "cells"),
    [
        ("", 0.99, ("PA", "predicted", "no")),
        ("", 0.01, ("AP", "predicted", "not comparable")),
        ("", 0.55, ("UNCLEAR", "predicted", "not comparable")),
        ("PA", 0.01, ("PA", "header", "no")),
        ("UNCLEAR", 0.99, ("UNCLEAR", "header", "not comparable")),
    ],
)
def test_the_predicted_view_counts_only_where_none_is_stated(stated, pa, cells):
    row = describe(Checked(pa=pa).predict(dataclasses.replace(FILM, view=stated)), "header")
    assert (row["view"], row["view_source"], row["enlarged"]) == cells


def test_a_wide_interval_withholds_the_ratio_and_names_the_border():
    haze = np.float32(0.45 * box(70, 80, 88, 108, (128, 128)))
    result = Checked(MAPS | {"heart": MAPS["heart"] + haze}).predict()
    assert result.flags[0].startswith("The heart's left border is hidden")
    row = describe(result)
    assert "ctr" not in row and "ctr_low" not in row
    assert row["ctr_uncertainty"] == pytest.approx(
        2 * np.hypot(20 * 0.45 * 0.55 / 96, 0.015), abs=0.001
    )


def test_a_thumbnail_is_flagged_and_a_missing_clavicle_is_not():
    assert "too small" in Checked().predict(Film(FILM.pixels[::2, ::2])).flags[0]
    assert Checked(MAPS | {"left_clavicle": 0 * MAPS["heart"]}).predict().ctr == 10 / 24


def test_the_report_orders_doubtful_films_by_their_uncertainty():
    widths = {"a": 0.02, "b": 0.05, "c": 0.055, "d": 0.07, "e": 0.09}
    rows = [{"id": name, "ctr_uncertainty": width} for name, width in widths.items()]
    rows = [row | {"status": "flagged" if row["id"] > "c" else "ok"} for row in rows]
    rows.append({"id": "f", "status": "flagged"})
    order = {
        name: [row["id"] for row in own.of(rows)] for name, own in report.galleries(()).items()
    }
    assert order == {"flagged": list("edf"), "doubtful": list("cb"), "ok": list("abc")}
