import dataclasses

import jax
import numpy as np
import pytest
from scipy import ndimage

from jcxr.data.batch import Batch
from jcxr.imaging.structures import Structures
from jcxr.models import pose
from jcxr.models.layers import Layers
from jcxr.models.network import Network
from jcxr.ops.resampling import resize_antialiased
from tests.support import box, chest_batch

OPTIONS = {"encoder": "plain", "decoder": "unet", "width": 4}
NETWORK = Network("pdnet", OPTIONS, Structures(("lungs", "heart")), "sigmoid")


@pytest.fixture(scope="module")
def template():
    return pose.learn_template([chest_batch(128, range(12))])


def moved(planes, right, down, degrees):
    """Rotates `planes` (N, H, W) clockwise, and then shifts them."""
    rotated = ndimage.rotate(planes, -degrees, (1, 2), reshape=False, order=1)
    return ndimage.shift(rotated, (0, down, right), order=1)


@pytest.mark.parametrize(
    ("right", "down", "degrees"),
    [(10, 0, 0), (0, -20, 0), (-14, 14, 0), (0, 0, 10), (0, 0, -20), (9, -6, 17)],
)
def test_known_shifts_and_rotations_are_found(template, right, down, degrees):
    films, estimate = chest_batch(128, range(20, 24)), jax.jit(pose.estimate)
    before = estimate(films.image, template)
    after = estimate(moved(films.image[..., 0], right, down, degrees)[..., None], template)
    first, last = (4 * (p.right + 1j * p.down) for p in (before, after))
    shifts = last - first * np.exp(1j * np.radians(degrees))
    assert np.abs(shifts - complex(right, down)).max() < 3  # Pixels, where a cell is 4.
    assert np.abs(after.degrees - before.degrees - degrees).max() < 3
    organs = moved(films.masks.max(1) / 255, right, down, degrees)[:, 2::4, 2::4] > 0.5
    expected = pose.expected_mask(after, template)[..., 0] > 0.5
    assert (organs & expected).sum() / (organs | expected).sum() > 0.65


def test_clusters_follow_grey_levels_and_keep_to_their_place():
    edge = np.float32(np.arange(32) > 12) * np.ones((1, 32, 1), np.float32)
    np.testing.assert_allclose(pose.cluster(edge), edge, atol=1e-5)  # 13 is no seed's border.
    ramp = np.linspace(0, 0.1, 32, dtype=np.float32) * np.ones((1, 32, 1), np.float32)
    steps = np.asarray(pose.cluster(ramp))
    assert len(np.unique(steps[0, 0].round(4))) == 12
    assert np.abs(steps - ramp).max() < 0.1 / 12


def test_the_position_masks_move_with_the_pose():
    def masks(right, degrees):
        angles = np.float32(degrees == pose.DEGREES)[None]
        return np.asarray(pose.position_masks(pose.Pose(np.array([right]), np.zeros(1), angles)))[0]

    h, v, hs, vs, g = np.moveaxis(still := masks(0, 0), -1, 0)
    np.testing.assert_allclose(h[5, [0, 16, 31]], [-31 / 32, 1 / 32, 31 / 32])
    np.testing.assert_allclose(v, h.T)
    np.testing.assert_allclose(vs, hs.T)
    np.testing.assert_allclose(hs[8:], hs[:-8], atol=1e-5)
    assert g[16, 16] > 0.99 > -0.9 > g[0, 0]
    np.testing.assert_allclose(masks(3, 0)[:, 3:], still[:, :-3], atol=1e-5)
    assert masks(0, 20)[25, 16, 0] == pytest.approx((0.5 * 0.9397 + 9.5 * 0.3420) / 16, abs=1e-3)


def test_the_template_aligns_films_by_their_masks_and_skips_what_is_unlabelled():
    def square(left):
        return 255 * np.uint8(box(32, 64, left, left + 32, (128, 128)))

    masks = np.array([[square(40), square(0)], [square(56), square(0)], [square(90)] * 2])
    labelled = np.array([[True, False], [True, False], [False, False]])
    template = pose.learn_template([Batch(masks[:, 0, ..., None] / 255, masks, labelled)])
    expected = resize_antialiased(square(48)[None, ..., None] / 255, (32, 32))[0, ..., 0]
    upright = list(pose.DEGREES).index(0)
    np.testing.assert_allclose(template.mask[..., upright], expected, atol=1e-5)
    np.testing.assert_allclose(template.greys[..., upright], expected, atol=0.1)


def test_it_starts_as_the_network_that_it_wraps():
    films, logits = chest_batch(32).image, []
    for position in (True, False):
        network = dataclasses.replace(NETWORK, options={**OPTIONS, "position": position})
        logits.append(
            jax.jit(network.module(Layers()).apply)(network.initial_variables(0, 32), films)
        )
    np.testing.assert_allclose(*logits, atol=1e-6)
