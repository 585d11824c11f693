import jax
import numpy as np
import pytest

from jcxr.evaluation import jax_components
from jcxr.imaging.morphology import remove_small_components
from tests.support import box


@pytest.mark.parametrize("shape", [(1, 1), (1, 40), (40, 1), (37, 53)])
def test_random_masks_from_empty_to_full_agree_with_scipy(shape):
    densities = np.linspace(0, 1, 200)[:, None, None]
    masks = np.random.default_rng(0).random((200, *shape)) < densities
    found = jax.vmap(jax_components.remove_small_components)(masks)
    np.testing.assert_array_equal(found, [remove_small_components(mask) for mask in masks])


@pytest.mark.parametrize(("largest", "is_kept"), [(29, True), (30, True), (31, False)])
def test_exactly_a_tenth_is_kept(largest, is_kept):
    mask = box(0, 1, 0, largest) | box(5, 6, 0, 3)
    for remove in (jax_components.remove_small_components, remove_small_components):
        assert remove(mask)[5, 0] == is_kept


def test_a_long_winding_component_stays_whole():
    snake = np.zeros((201, 201), bool)
    snake[:, ::2] = True
    snake[0, 1::4] = True
    snake[-1, 3::4] = True
    np.testing.assert_array_equal(jax_components.remove_small_components(snake), snake)
