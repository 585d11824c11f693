import dataclasses

import jax
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from jcxr.data.augment.on_device import apply_augmentation
from jcxr.data.augment.policies import Eightfold, RandomAugmentation, TranslateAndFlip
from jcxr.data.examples import Example
from tests.support import box, chest, picture

LUNG = box(40, 55, 58, 66, (100, 100))
EXAMPLE = Example(LUNG.astype(np.float32), {"left_lung": LUNG * np.uint8(255)})


def augmented(augmentation, seed):
    example, params = augmentation(EXAMPLE, 0, np.random.default_rng(seed))
    masks = np.stack(list(example.masks.values()))
    image, masks, _ = jax.device_get(
        jax.jit(apply_augmentation)(params, example.image[..., None], masks)
    )
    return Example(image[..., 0], dict(zip(example.masks, masks, strict=True)))


def test_the_schedule_is_the_papers_four_stages():
    def step(films, x=0, y=0, flip=False):
        moved = [(np.roll(image, (y, x), (0, 1)), side) for image, side in films]
        return [(image[:, ::-1], -side) for image, side in moved] if flip else moved

    films, counts = [(LUNG, 1)], [124]
    for stage in ({"x": 5, "y": -5}, {"flip": True}, {"x": -5, "y": 5, "flip": True}):
        films = films + step(films, **stage)
        counts.append(124 * len(films))
    films = films + step(films, 10, 10, True) + films + step(films, -10, -10, True)
    assert [*counts, 124 * TranslateAndFlip.variants] == [124, 248, 496, 992, 3968]
    assert len(films) == TranslateAndFlip.variants
    for variant, (expected, side) in enumerate(films):
        (image, masks, *_), _ = TranslateAndFlip()(EXAMPLE, variant, None)
        np.testing.assert_array_equal(image, expected)
        np.testing.assert_array_equal(
            masks["left_lung" if side > 0 else "right_lung"], 255 * expected
        )


@given(st.integers(0, 2**32))
def test_random_geometry_moves_film_and_masks_together_and_keeps_sides(seed):
    policy = RandomAugmentation(
        10, 0.02, 0.1, 0.1, 0.02, flip=0.5, gamma=0, contrast=0, brightness=0, shading=0, noise=0
    )
    image, masks, *_ = augmented(policy, seed)
    ((name, mask),) = masks.items()
    np.testing.assert_allclose(image, mask / 255, atol=0.005)
    assert (np.argwhere(mask)[:, 1].mean() > 50) == (name == "left_lung")


def test_intensity_changes_are_seeded_and_leave_masks_alone():
    policy = RandomAugmentation(
        *[0] * 6, gamma=0.3, contrast=0.2, brightness=0.1, shading=0.1, noise=0.02
    )
    a, b, c = (augmented(policy, seed) for seed in (0, 0, 1))
    np.testing.assert_array_equal(a.image, b.image)
    assert np.abs(a.image - c.image).mean() > 0.005
    np.testing.assert_allclose(c.masks["left_lung"], EXAMPLE.masks["left_lung"], atol=0.01)


@given(st.integers(0, 2**32))
def test_a_rotation_is_about_the_centre_and_within_its_limit(seed):
    before, after = (
        complex(*ndimage.center_of_mass(image)) - (49.5 + 49.5j)
        for image in (LUNG, augmented(RandomAugmentation(10, *[0] * 10), seed).image)
    )
    assert abs(abs(after) - abs(before)) < 0.05
    assert abs(np.angle(after / before, deg=True)) < 10.1


def only(**settings):
    limits = dict.fromkeys((field.name for field in dataclasses.fields(RandomAugmentation)), 0.0)
    return RandomAugmentation(**limits | settings)


def test_clutter_changes_the_film_and_never_its_masks():
    example = Example(picture(0) / np.float32(255), {"heart": np.uint8(255) * chest()["heart"]})
    made = [only(clutter=1)(example, 0, np.random.default_rng(seed))[0] for seed in range(20)]
    assert sum(not np.array_equal(image, example.image) for image, *_ in made) > 14
    for image, masks, *_ in made:
        assert (image.dtype, masks) == (np.float32, example.masks)
        assert 0 <= image.min() < image.max() <= 1


def test_a_negative_example_has_no_heart_and_says_nothing_of_lungs():
    example = Example(
        picture(0) / np.float32(255), {k: np.uint8(255) * v for k, v in chest().items()}
    )
    for seed in range(20):
        (image, masks, *_), _ = only(decoys=1)(example, 0, np.random.default_rng(seed))
        assert (image.shape, image.dtype) == ((32, 32), np.float32)
        assert np.abs(image - example.image).mean() > 0.05
        assert {name: mask.any() for name, mask in masks.items()} == {"heart": False}


def test_the_eightfold_schedule_has_every_choice_of_flip_turn_and_shift():
    example, seen = Example(np.eye(32, dtype=np.float32), {"left_lung": np.eye(32)}), set()
    for variant in range(Eightfold.variants):
        shown, params = Eightfold(10, 0.1)(example, variant, np.random.default_rng(1))
        rows = params.coordinates[0]
        turned, moved = abs(rows[0, 0] - rows[0, -1]) > 1e-3, abs(rows.mean() - 15.5) > 1e-3
        seen.add(("right_lung" in shown.masks, turned, moved))
        assert (params.gamma, params.gain, np.abs(params.offset).max()) == (1, 1, 0)
    assert len(seen) == 8


def test_flips_and_shifts_move_a_target_with_its_image_and_clutter_leaves_it():
    pair = Example(picture(0) / np.float32(255), {}, picture(0))
    rng = np.random.default_rng(0)
    results = [TranslateAndFlip()(pair, variant, rng) for variant in range(32)]
    for moved, _ in (*results, only(flip=1)(pair, 0, rng)):
        np.testing.assert_array_equal(moved.target, np.rint(255 * moved.image))
    cluttered, _ = only(clutter=1)(pair, 0, rng)
    assert cluttered.target is pair.target
