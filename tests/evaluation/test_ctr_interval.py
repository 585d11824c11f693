import numpy as np
import pytest
from scipy import ndimage, stats

from jcxr.evaluation import ctr
from jcxr.evaluation.ctr_interval import border_blur, fit_scale, spread
from tests.support import box, chest

SHAPE = (200, 200)
HEART, CHEST = box(90, 140, 80, 130, SHAPE), box(50, 150, 50, 150, SHAPE)
FILM = np.where(CHEST & ~HEART, 0.2, 0.7)


def test_the_blur_of_a_normal_border_is_its_deviation_over_the_root_of_pi():
    occupied = stats.norm.cdf(np.arange(100), 40, 5)
    assert border_blur(occupied) == pytest.approx(5 / np.sqrt(np.pi), rel=1e-3)
    assert border_blur(np.array([0, 0, 1, 1, 0.5, 0])) == 0


def test_the_spread_names_the_border_that_is_in_doubt():
    heart = np.float32(HEART) + 0.5 * box(100, 120, 130, 142, SHAPE)
    found = spread(np.where(heart, 0.7, FILM), heart, np.float32(CHEST), 0.5)
    # Twelve columns at a half add 3 pixels, in a chest of 100.
    assert found.value == pytest.approx(np.hypot(0.03, 0.015))
    assert (found.organ, found.is_on_right) == ("heart", True)
    found = spread(FILM, np.float32(HEART), CHEST + 0.4 * box(60, 70, 40, 50, SHAPE), 0.5)
    assert (found.organ, found.is_on_right) == ("chest", False)


@pytest.mark.parametrize(("grey", "added"), [(0.55, 0), (0.65, 0.014), (0.7, 0.028), (0.9, 0.028)])
def test_a_sharp_border_is_doubted_where_the_film_shows_no_edge(grey, added):
    with_fluid = np.where(box(80, 150, 130, 150, SHAPE), grey, FILM)
    found = spread(with_fluid, 1.0 * HEART, 1.0 * CHEST, 0.5)
    assert found.value == pytest.approx(np.hypot(0.015, added))
    assert not added or (found.organ, found.is_on_right) == ("heart", True)


def test_a_fitted_scale_covers_nine_new_errors_in_ten():
    rng = np.random.default_rng(0)
    spreads = rng.uniform(0.005, 0.05, (500, 31))
    errors = np.abs(spreads * rng.standard_t(3, spreads.shape))
    held = [
        e[-1] <= fit_scale(e[:-1], s[:-1]) * s[-1] for e, s in zip(errors, spreads, strict=True)
    ]
    assert np.mean(held) == pytest.approx(0.9, abs=0.03)
    assert fit_scale(np.arange(1, 21), [2] * 20) == 19 / 2


def test_the_chest_is_measured_out_to_the_ribs_where_a_mask_shows_them():
    masks = chest() | {"lungs": chest()["left_lung"] | chest()["right_lung"]}
    assert ctr.measure(masks).ctr == 10 / 24
    for right_edge, width in ((27, 25), (25, 23), (15, 24)):  # The last has missed a lung.
        with_ribs = masks | {"lungs_with_heart": box(4, 24, 2, right_edge)}
        assert ctr.measure(with_ribs).ctr == 10 / width


@pytest.mark.parametrize("degrees", [-25, 12])
def test_a_tilted_chest_is_measured_along_its_own_axis(degrees):
    masks = {
        name: ndimage.rotate(1.0 * mask, -degrees, reshape=False, order=1) > 0.5
        for name, mask in (("heart", HEART), ("lungs", CHEST))
    }
    found = ctr.measure(masks, tilt=degrees)
    assert (found.heart.width, found.chest.width) == pytest.approx((50, 100), abs=1)
    assert found.ctr == found.heart.width / found.chest.width
    assert ctr.measure(masks).chest.width > 115
    expected = np.hypot(0.2 * np.cos(np.radians(degrees)), 0.4 * np.sin(np.radians(degrees)))
    assert found.chest.pixel_mm((0.4, 0.2)) == pytest.approx(expected)
