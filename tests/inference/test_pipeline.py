import dataclasses

import numpy as np
import pytest

from jcxr import Film
from jcxr.imaging.preprocessing import Preprocessing
from jcxr.imaging.structures import Structures
from jcxr.inference import flagging
from jcxr.inference.context import FilmContext
from jcxr.inference.orientation import Orientation, choose_orientation
from jcxr.inference.pipeline import Pipeline
from jcxr.inference.preprocessor import Preprocessor
from jcxr.inference.quality import Quality
from jcxr.inference.segmenter import Segmentation
from jcxr.inference.tta import average_flips, average_shifts
from jcxr.models.network import Network
from tests.support import box, chest, picture

FILM = Film(1 - np.float32(chest()["left_lung"] | chest()["right_lung"]))
SPECK = box(30, 31, 30, 31)


@pytest.fixture(autouse=True)
def _films_may_be_small(monkeypatch):
    monkeypatch.setattr(flagging, "MIN_FILM_SIDE", 32)


class Given:
    """A segmenter that finds the same masks in every film."""

    preprocess = Preprocessor(Preprocessing(32))

    def __init__(self, masks):
        self.masks, self.structures = masks, Structures(tuple(masks))

    def orientations(self, context):
        return [Orientation()]

    def segment(self, context, orientation):
        probabilities = np.stack(list(self.masks.values())) * np.float32(0.95)
        return Segmentation(probabilities, probabilities - 0.5)

    def predict(self, film):
        return Pipeline(self, self.preprocess).predict(FilmContext(film))


def test_anatomy_loses_its_specks_and_lesions_keep_theirs():
    heart = chest()["heart"]
    result = Given(chest() | {"heart": heart | SPECK, "lesion": heart | SPECK}).predict(FILM)
    assert (result.masks["heart"].sum(), result.masks["lesion"].sum()) == (120, 121)
    assert (result.ctr, result.flags, result.masks["lungs"].sum()) == (10 / 24, (), 320)


def test_a_missing_structure_or_a_blank_film_is_flagged_and_has_no_ratio():
    result = Given(chest() | {"left_lung": box(0, 0, 0, 0)}).predict(FILM)
    assert result.ctr is None
    assert result.flags[0].endswith(": no left lung was found.")
    result = Given(chest() | {"heart": box(15, 16, 15, 17)}).predict(FILM)
    assert (result.ctr, len(result.flags)) == (None, 1)
    result = Given(chest()).predict(Film(FILM.pixels * 0))
    assert (result.ctr, result.flags) == (None, ("The film is blank.",))


def test_shifted_views_are_put_back_in_place_before_their_mean():
    def brighter_each_time(images):
        return (images + np.array([0, 3, 6], np.float32)[:, None, None])[:, None]

    image = picture(0) / np.float32(255)
    mean = average_shifts(brighter_each_time, image[None], [(0, 0), (2, -3), (-1, 0)])
    added = np.asarray(mean)[0, 0] - image
    np.testing.assert_allclose(added[[15, 0, 0, 31], [15, 15, 0, 15]], [3, 1.5, 0, 3], atol=1e-5)


def test_a_softmax_gives_each_pixel_to_its_likeliest_class():
    network = Network("xraynet", {}, Structures(("lungs", "heart")), "softmax")
    logits = np.log([[[0.4, 0.3, 0.3], [0.2, 0.45, 0.35], [0.3, 0.3, 0.4]]])
    masks = network.margins(network.probabilities(logits)) > 0
    assert masks[:, 0].tolist() == [[True, False, False], [False, True, False]]


def test_a_mirrored_view_gives_each_side_to_the_other():
    def by_place(images):
        return images[:, None] * np.float32([[[1, 1]], [[0, 1]], [[0.5, 0]]])

    mean = average_flips(by_place, np.float32([[[2, 4]]]), ("heart", "left_lung", "right_lung"))
    assert mean[0, :, 0].tolist() == [[2, 4], [0, 3], [1.5, 0]]


@pytest.mark.parametrize(
    ("facts", "reason"), [({"modality": "CT"}, "modality is CT"), ({"view": "LL"}, "lateral")]
)
def test_a_header_can_flag_a_picture_that_looks_right(facts, reason):
    result = Given(chest()).predict(dataclasses.replace(FILM, **facts))
    assert result.ctr is None
    assert reason in result.flags[0]


@pytest.mark.parametrize(
    ("heart", "mirrored", "swapped", "note"),
    [
        ((8, 20), True, True, "stored mirrored"),
        ((8, 20), False, False, "swap"),
        ((12, 22), True, False, ""),
    ],
)
def test_sides_swap_only_if_header_and_heart_agree(heart, mirrored, swapped, note):
    segmenter = Given(chest() | {"heart": box(14, 26, *heart)})
    result = segmenter.predict(dataclasses.replace(FILM, mirrored=mirrored))
    assert (result.masks["left_lung"] == chest()["right_lung" if swapped else "left_lung"]).all()
    assert ((result.probabilities["left_lung"] > 0.5) == result.masks["left_lung"]).all()
    assert [note in said for said in result.notes] == [True] * bool(note)


@pytest.mark.parametrize(
    ("as_given", "inverted", "negative"),
    [(0.64, 0.82, False), (0.1, 0.82, True), (0.64, 0.9, True)],
)
def test_only_a_clear_gain_makes_a_film_a_negative(as_given, inverted, negative):
    scores = {Orientation(): as_given, Orientation(negative=True): inverted}
    chosen = choose_orientation(list(scores), lambda each: Quality(scores[each], ""))
    assert chosen.negative == negative


def test_a_convincing_film_is_segmented_once():
    tried = []
    choose_orientation([Orientation(), Orientation(1)], lambda o: tried.append(o) or Quality(1, ""))
    assert tried == [Orientation()]
