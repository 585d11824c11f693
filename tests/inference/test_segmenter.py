import numpy as np

from jcxr import Film
from jcxr.imaging.structures import Structures
from jcxr.inference.neural import average_shifts
from jcxr.inference.segmenter import Segmenter
from jcxr.models.network import Network
from tests.support import box, chest, picture

FILM = Film(picture(0) / np.float32(255))
SPECK = box(30, 31, 30, 31)


class Given(Segmenter):
    def __init__(self, masks):
        self.masks, self.structures = masks, tuple(masks)

    def probabilities(self, film):
        return np.stack(list(self.masks.values())) * np.float32(0.8)


def test_anatomy_loses_its_specks_and_lesions_keep_theirs():
    heart = chest()["heart"]
    result = Given(chest() | {"heart": heart | SPECK, "lesion": heart | SPECK}).predict(FILM)
    assert (result.masks["heart"].sum(), result.masks["lesion"].sum()) == (120, 121)
    assert (result.ctr, result.flags, result.masks["lungs"].sum()) == (10 / 24, (), 320)


def test_a_missing_structure_or_a_blank_film_is_flagged_and_has_no_ratio():
    result = Given(chest() | {"left_lung": box(0, 0, 0, 0)}).predict(FILM)
    assert (result.ctr, result.flags) == (None, ("No left lung was found.",))
    result = Given(chest() | {"heart": box(15, 16, 15, 17)}).predict(FILM)
    assert (result.ctr, len(result.flags)) == (None, 1)
    result = Given(chest()).predict(Film(FILM.pixels * 0))
    assert (result.ctr, result.flags) == (None, ("The film is blank.",))


def test_shifted_views_are_put_back_in_place_before_their_mean():
    def brighter_each_time(images):
        return (images + np.array([0, 3, 6], np.float32)[:, None, None])[:, None]

    mean = average_shifts(brighter_each_time, FILM.pixels, [(0, 0), (2, -3), (-1, 0)])
    added = np.asarray(mean)[0] - FILM.pixels
    np.testing.assert_allclose(added[[15, 0, 0, 31], [15, 15, 0, 15]], [3, 1.5, 0, 3], atol=1e-5)


def test_a_softmax_gives_each_pixel_to_its_likeliest_class():
    network = Network("xraynet", {}, Structures(("lungs", "heart")), "softmax")
    logits = np.log([[[0.4, 0.3, 0.3], [0.2, 0.45, 0.35], [0.3, 0.3, 0.4]]])
    masks = network.decide(network.probabilities(logits))
    assert masks[:, 0].tolist() == [[True, False, False], [False, True, False]]
