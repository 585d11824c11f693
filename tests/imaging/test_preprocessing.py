import numpy as np
import pytest
from skimage.exposure import equalize_adapthist

from jcxr.data.phantoms.radiograph import make_phantom
from jcxr.imaging import contrast, geometry
from jcxr.imaging.contrast import dim_labels
from jcxr.imaging.preprocessing import Preprocessing
from tests.support import box, picture

LUNGS = np.float32(box(8, 18, 6, 12) | box(8, 18, 20, 26))
FILM = picture(0, (320, 640)) / np.float32(255)


@pytest.mark.parametrize(
    ("options", "region"),
    [
        ({"margin": 0.0}, np.s_[80:180, 120:520]),
        ({"margin": 0.1}, np.s_[70:200, 80:560]),
        ({"margin": 1.0}, np.s_[0:320, 0:640]),
        ({"margin": 0.0, "square": True}, np.s_[0:320, 120:520]),
    ],
)
def test_the_lung_region_has_twice_the_margin_below(options, region):
    assert Preprocessing(32, steps="R", **options).region(FILM, LUNGS) == region


def test_each_step_does_its_own_work():
    film, bones = FILM[:32, :32], np.float32(0.1 * box(0, 32, 10, 14))

    def image(steps):
        return Preprocessing(32, steps=steps).image(film, np.s_[0:32, 0:32], LUNGS, bones)

    np.testing.assert_allclose(image("R"), contrast.stretch(film))
    np.testing.assert_allclose(image("RB"), contrast.stretch(film - bones))
    np.testing.assert_allclose(image("RS"), image("R") * LUNGS)
    np.testing.assert_allclose(image("RBSC"), equalize_adapthist(image("RBS")) * LUNGS)


def test_without_lungs_nothing_is_cropped_or_masked():
    steps = Preprocessing(32, steps="RS")
    region = steps.region(FILM)
    assert region == np.s_[0:320, 0:640]
    np.testing.assert_array_equal(steps.image(FILM, region), Preprocessing(32).image(FILM, region))


def test_reframing_keeps_positions_and_is_zero_outside():
    plane = np.float32(box(0, 4, 4, 8, (8, 8)))
    moved = geometry.reframe(plane, np.s_[10:18, 20:28], np.s_[8:24, 16:32], 16)
    np.testing.assert_array_equal(moved, box(2, 6, 8, 12, (16, 16)))


def test_matching_undoes_any_gain_and_offset():
    np.testing.assert_allclose(contrast.match_greys(0.3 * FILM + 0.2, FILM), FILM, atol=1e-5)


@pytest.mark.parametrize("gain", [0.1, 0.5])
def test_a_white_label_on_a_dim_film_does_not_set_its_contrast(gain):
    film = make_phantom(0, size=256).image
    labelled = gain * film
    labelled[4:30, 4:70] = 1
    preprocessing = Preprocessing(128, clip_percent=0.5)
    clean, found = (preprocessing.image(x, np.s_[:, :]) for x in (film, labelled))
    np.testing.assert_allclose(found[20:], clean[20:], atol=0.01)
    assert dim_labels(film, 0.5) is film
