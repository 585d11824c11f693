import numpy as np
import pytest

from jcxr.imaging.geometry import rotate_and_shift
from jcxr.inference import quality
from tests.support import box, chest

LUNGS = chest()["left_lung"] | chest()["right_lung"]
IMAGE = 1 - np.float32(LUNGS)


def test_certainty_is_the_expected_dice_by_hand():
    heart = np.array([[0.9, 0.7, 0.4, 0]])
    judged = quality.assess(heart, {"heart": heart}, {"heart": heart > 0.5})
    assert judged.score == pytest.approx(4.2 / 5)


def test_measures_of_two_boxes_by_hand():
    lungs = box(4, 24, 4, 12) | box(14, 24, 20, 28)
    assert quality.shape_measures(1 - np.float32(lungs), lungs) == pytest.approx(
        {
            "size": 240 / 1024,
            "balance": 0.5,
            "level": 0.5,
            "framing": 1,
            "smoothness": 4 * np.pi * 240 / (52**2 + 32**2),
            "shade": 1 / np.sqrt(0.25 * 0.75),
        }
    )


@pytest.mark.parametrize(
    ("image", "lungs", "weakness"),
    [
        (1 - IMAGE, LUNGS, "darker"),
        (None, box(0, 16, 4, 12) | box(14, 30, 20, 28), "side by side"),
        (None, box(4, 24, 0, 8) | box(4, 24, 20, 28), "cuts the chest"),
        (None, box(4, 7, 4, 6) | box(4, 7, 9, 11), "too small"),
    ],
)
def test_certain_masks_of_the_wrong_shape_score_low(image, lungs, weakness):
    assert quality.assess(IMAGE, {"lungs": LUNGS * 1.0}, {"lungs": LUNGS}).score == 1
    image = 1 - np.float32(lungs) if image is None else image
    judged = quality.assess(image, {"lungs": lungs * 1.0}, {"lungs": lungs})
    assert judged.score < 0.1
    assert weakness in judged.weakness


def test_an_uncertain_clavicle_does_not_count_beside_lungs():
    masks = {"lungs": LUNGS, "clavicles": box(0, 1, 0, 10)}
    planes = {"lungs": LUNGS * 1.0, "clavicles": masks["clavicles"] * 0.6}
    assert quality.assess(IMAGE, planes, masks).score == 1
    del planes["lungs"], masks["lungs"]
    assert quality.assess(IMAGE, planes, masks).score == pytest.approx(13 / 17)


def test_a_heart_that_is_surely_absent_scores_nothing():
    masks = {"lungs": LUNGS, "heart": box(0, 0, 0, 0)}
    assert (
        quality.assess(IMAGE, {name: mask * 1.0 for name, mask in masks.items()}, masks).score == 0
    )


def test_a_tilted_chest_is_judged_upright():
    upright = np.float32(np.pad(box(0, 40, 0, 30, (40, 110)) | box(0, 40, 80, 110, (40, 110)), 60))
    lungs = rotate_and_shift(upright, degrees=-25) > 0.5
    arguments = 1 - np.float32(lungs), {"lungs": lungs * 1.0}, {"lungs": lungs}
    assert quality.assess(*arguments).weakness == "the lungs do not lie side by side"
    assert quality.assess(*arguments, tilt=25).score == 1
