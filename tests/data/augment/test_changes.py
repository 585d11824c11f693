import numpy as np
import pytest

from jcxr.data.augment.on_device import AugmentParams, apply

RAMP = np.tile(np.arange(41, dtype=np.float32), (41, 1))
UNMOVED = 20 * np.indices((3, 3), np.float32)
NOTHING = AugmentParams(UNMOVED, gamma=1.0, gain=1.0, shade=np.zeros((3, 3)), noise=None)


def changed(image, **changes):
    image, masks = apply(NOTHING._replace(**changes), image[..., None], RAMP[None])
    return np.asarray(image[..., 0]), np.asarray(masks[0])


def test_a_quarter_turn_moves_film_and_mask_alike():
    for plane in changed(RAMP, sources=np.rot90(UNMOVED, axes=(1, 2))):
        np.testing.assert_allclose(plane, np.rot90(RAMP), atol=1e-4)


def test_a_bend_moves_its_own_node_and_leaves_the_rim():
    sources = UNMOVED.copy()
    sources[1, 1, 1] += 4
    moved = changed(RAMP, sources=sources)[1] - RAMP
    assert moved[[20, 10, 0], 20] == pytest.approx([4, 2, 0], abs=1e-4)


def test_past_the_edge_is_black():
    image, _ = changed(np.ones_like(RAMP), sources=UNMOVED + 10)
    assert image.sum() == pytest.approx(31 * 31)


def test_grey_levels():
    grey = np.full_like(RAMP, 0.25)
    image, mask = changed(grey, gamma=0.5, gain=3.0, shade=np.full((3, 3), 0.1))
    np.testing.assert_allclose(image, 3 * 0.5 + 0.1, atol=1e-4)
    np.testing.assert_allclose(mask, RAMP, atol=1e-4)
    assert changed(grey, noise=(0.02, 7))[0].std() == pytest.approx(0.02, rel=0.1)
