import numpy as np
import pytest

from jcxr.inference import flagging, postprocessing
from jcxr.inference.lesions import is_cut_off
from jcxr.inference.orientation import Orientation
from jcxr.inference.postprocessing import Maps
from tests.support import box, chest

BLOCK, SPECK = box(4, 14, 4, 14), box(30, 31, 30, 31)


def maps_of(**masks):
    probabilities = {name: np.float32(mask) for name, mask in masks.items()}
    return Maps(probabilities, {name: each - 0.5 for name, each in probabilities.items()})


def areas(maps):
    return {name: mask.sum() for name, mask in postprocessing.threshold(maps).items()}


def test_opening_thins_lesions_alone_and_changes_no_input():
    maps = maps_of(heart=BLOCK | SPECK, lesion=BLOCK | SPECK)
    opened = postprocessing.open_lesions(maps, ["lesion"], 3)
    assert areas(opened) == {"heart": 101, "lesion": 100}
    assert (opened.probabilities["lesion"].sum(), areas(maps)["lesion"]) == (100, 101)


def test_cleaning_takes_specks_from_the_masks_of_anatomy_and_not_from_its_probabilities():
    maps = maps_of(heart=BLOCK | SPECK, lesion=BLOCK | SPECK)
    cleaned = postprocessing.clean_anatomy(maps)
    assert areas(cleaned) == {"heart": 100, "lesion": 101}
    assert (cleaned.probabilities["heart"].sum(), areas(maps)["heart"]) == (101, 101)


def test_sides_swap_only_in_pairs():
    maps = maps_of(left_lung=BLOCK, right_lung=SPECK, left_clavicle=BLOCK)
    expected = {"lungs": 101, "left_lung": 1, "right_lung": 100, "left_clavicle": 100}
    assert areas(postprocessing.swap_sides(maps)) == expected


@pytest.mark.parametrize("turns", range(4))
def test_turning_back_undoes_an_orientation(turns):
    turned = maps_of(heart=Orientation(turns).apply(BLOCK))
    back = postprocessing.turn_back(turned, Orientation(turns))
    np.testing.assert_array_equal(back.probabilities["heart"], BLOCK)


def test_masks_are_enlarged_into_their_region():
    region = np.s_[10:74, 0:32]
    masks = postprocessing.masks_on_film(maps_of(heart=BLOCK), region, (80, 40))
    np.testing.assert_array_equal(masks["heart"], box(18, 38, 4, 14, (80, 40)))


@pytest.mark.parametrize(("film_shape", "expected"), [((32, 32), False), ((33, 32), True)])
def test_a_lesion_is_cut_off_only_where_the_film_goes_on(film_shape, expected):
    assert is_cut_off(box(20, 32, 4, 8), np.s_[0:32, 0:32], film_shape) == expected


def test_the_hearts_offset_by_hand():
    lungs = chest()["left_lung"] | chest()["right_lung"]
    assert flagging.heart_offset({"heart": chest()["heart"], "lungs": lungs}) == 1 / 24
    assert flagging.heart_offset({"lungs": lungs}) is None
