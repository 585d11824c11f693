"""Tests the simulated faults and disease, and the labels that they give the film checks."""

import collections

import jax
import numpy as np
import pytest
from scipy import ndimage

from jcxr.data import film_checks as checks
from jcxr.data.augment import faults
from jcxr.data.augment.disease import add_disease
from jcxr.data.augment.markers import add_markers, add_shutter
from jcxr.data.augment.on_device import apply_augmentation
from jcxr.data.augment.policies import RandomAugmentation
from jcxr.data.case import Case
from jcxr.data.examples import Example
from jcxr.data.phantoms.radiograph import make_phantom
from tests.support import box

STILL = RandomAugmentation(*[0] * 11)
LUNGS = box(20, 80, 15, 45, (100, 100)) | box(20, 80, 55, 85, (100, 100))
# Its grey level rises to the right, and more steeply downwards.
RAMP = np.float32(0.3 + np.arange(100) / 1000 + np.arange(100)[:, None] / 300)
LABELS = {head.column: checks.one_hot(head, 0) for head in (*checks.CHECKS, checks.VIEW)}
EXAMPLE = Example(RAMP, {"lungs": LUNGS * np.uint8(255)}, labels=LABELS)


@pytest.fixture
def with_fault(monkeypatch):
    def draw(fault, count=60, example=EXAMPLE):
        monkeypatch.setattr(faults, "_SHARES", {fault: 1})
        rngs = map(np.random.default_rng, range(count))
        return [faults.WithFaults(STILL)(example, 0, rng) for rng in rngs]

    return draw


def answer(example, head):
    target = example.labels[head.column]
    return None if np.isnan(target).all() else head.classes[target.argmax()]


def warped_lungs(example, params):
    masks = example.masks["lungs"][None]
    return np.asarray(jax.jit(apply_augmentation)(params, RAMP[..., None], masks)[1][0]) > 127


def test_the_label_of_a_turned_or_negative_film_puts_it_right(with_fault):
    for example, _ in with_fault("turned") + with_fault("negative", 3):
        image = np.rot90(example.image, int(answer(example, checks.TURNS)))
        is_negative = answer(example, checks.NEGATIVE) == "yes"
        np.testing.assert_allclose(1 - image if is_negative else image, RAMP, atol=1e-6)
        assert (example.masks, answer(example, checks.VIEW)) == ({}, None)


def test_the_tilt_is_the_clockwise_angle_of_what_the_warp_shows(with_fault):
    for example, params in with_fault("tilted", 8):
        labels, _ = ndimage.label(warped_lungs(example, params))
        centres = sorted(ndimage.center_of_mass(labels, labels, [1, 2]), key=lambda c: c[1])
        down, right = np.subtract(centres[1], centres[0])
        labelled = example.labels[checks.TILT.column] @ checks.TILTS
        assert labelled == pytest.approx(np.degrees(np.arctan2(down, right)), abs=1)


def test_a_chest_is_cut_off_by_what_it_has_lost_and_not_by_padding(with_fault):
    kept = collections.defaultdict(list)
    for example, _ in with_fault("cropped", 200):
        kept[answer(example, checks.CUT_OFF)].append(example.lungs().sum() / LUNGS.sum())
    assert len(kept["no"]) > 10 and min(kept["no"]) > 0.75 and np.median(kept["no"]) == 1
    assert len(kept["yes"]) > 100 and max(kept["yes"]) < 0.97


def test_a_chest_is_covered_by_its_hidden_share_and_keeps_its_masks(with_fault):
    hidden = collections.defaultdict(list)
    for example, _ in with_fault("covered"):
        hidden[answer(example, checks.COVERED)].append((example.image != RAMP)[20:80, 15:85].mean())
        assert (example.lungs() == LUNGS).all()
    assert max(hidden["no"]) <= 0.03 < min(hidden[None]) < max(hidden[None]) < min(hidden["yes"])


@pytest.mark.parametrize("fault", ["lateral", "other"])
def test_a_mock_picture_says_only_what_it_is(fault, with_fault):
    for example, _ in with_fault(fault, 20):
        answers = [answer(example, head) for head in (*checks.CHECKS, checks.VIEW)]
        assert (answers, example.masks) == ([fault, *[None] * 6], {})
        assert example.image.shape == (100, 100) and 0 <= example.image.min() < 1


def test_a_film_without_masks_is_not_said_to_be_whole(with_fault):
    ((example, _),) = with_fault("cropped", 1, EXAMPLE._replace(masks={}))
    assert [answer(example, head) for head in (checks.CUT_OFF, checks.TILT)] == [None, "0"]


def test_disease_whitens_the_lungs_and_leaves_the_shoulders():
    phantom = make_phantom(0, size=128)
    lungs = phantom.masks["left_lung"] | phantom.masks["right_lung"]
    far = ndimage.distance_transform_edt(~lungs) > 32
    for seed in range(10):
        change = add_disease(phantom.image, lungs, np.random.default_rng(seed)) - phantom.image
        assert change[lungs].mean() > 0.005 and np.abs(change[far]).max() < 0.03


def test_markers_hide_little_of_the_lungs():
    for seed in range(30):
        marked = add_markers(RAMP, LUNGS, np.random.default_rng(seed))
        gain = np.median(marked[LUNGS] / RAMP[LUNGS])
        assert np.isclose(marked, gain * RAMP, atol=1e-4)[LUNGS].mean() > 0.85


def test_a_shutter_hides_the_shoulders_and_none_of_the_chest():
    for seed in range(10):
        shown = add_shutter(RAMP, LUNGS, np.random.default_rng(seed)) == RAMP
        assert shown[18:82, 13:87].all() and not shown[:10].any()


def test_a_view_is_learned_only_from_enough_films_of_both():
    def cases(**counts):
        views = [view for view, count in counts.items() for _ in range(count)]
        return [Case("a", "set", None, {}, "a", view=view) for view in views]

    assert checks.with_checks((), cases(PA=20, AP=20)) == (checks.VIEW, *checks.CHECKS)
    assert checks.with_checks((), cases(PA=500, AP=19)) == checks.CHECKS
