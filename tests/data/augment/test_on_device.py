import numpy as np
import pytest

from jcxr.data.augment.on_device import AugmentParams, apply_augmentation

RAMP = np.tile(np.arange(41, dtype=np.float32), (41, 1))
UNMOVED = 20 * np.indices((3, 3), np.float32)
NOTHING = AugmentParams(UNMOVED, gamma=1.0, gain=1.0, offset=np.zeros((3, 3)), noise=None)


def augmented(image, **params):
    image, masks, _ = apply_augmentation(NOTHING._replace(**params), image[..., None], RAMP[None])
    return np.asarray(image[..., 0]), np.asarray(masks[0])


def test_a_quarter_turn_moves_film_and_mask_alike():
    for plane in augmented(RAMP, coordinates=np.rot90(UNMOVED, axes=(1, 2))):
        np.testing.assert_allclose(plane, np.rot90(RAMP), atol=1e-4)


def test_a_bend_moves_its_own_node_and_leaves_the_border():
    coordinates = UNMOVED.copy()
    coordinates[1, 1, 1] += 4
    moved = augmented(RAMP, coordinates=coordinates)[1] - RAMP
    assert moved[[20, 10, 0], 20] == pytest.approx([4, 2, 0], abs=1e-4)


def test_past_the_edge_is_black():
    image, _ = augmented(np.ones_like(RAMP), coordinates=UNMOVED + 10)
    assert image.sum() == pytest.approx(31 * 31)


def test_grey_levels():
    grey = np.full_like(RAMP, 0.25)
    image, mask = augmented(grey, gamma=0.5, gain=3.0, offset=np.full((3, 3), 0.1))
    np.testing.assert_allclose(image, 3 * 0.5 + 0.1, atol=1e-4)
    np.testing.assert_allclose(mask, RAMP, atol=1e-4)
    assert augmented(grey, noise=(0.02, 7))[0].std() == pytest.approx(0.02, rel=0.1)


def test_a_target_is_warped_and_changed_as_its_image_is():
    params = AugmentParams(UNMOVED + 2.5, 0.5, 1.2, np.full((3, 3), 0.1), noise=(0.02, 7))
    no_masks = np.zeros((0, 41, 41), np.uint8)
    image, masks, target = apply_augmentation(
        params, RAMP[..., None] / 255, no_masks, np.uint8(RAMP[None])
    )
    assert masks.shape == no_masks.shape
    np.testing.assert_allclose(target[0] / 255, image[..., 0], atol=1e-5)
