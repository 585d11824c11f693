import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jcxr.data.case import load_case
from jcxr.data.folder import list_datasets
from jcxr.evaluation.ctr import measure, ratio
from jcxr.imaging.structures import with_unions
from tests.support import box, chest

EMPTY = box(0, 0, 0, 0)


def test_by_hand():
    measured = measure(with_unions(chest()))
    assert measured.ctr == 10 / 24
    assert (measured.heart.left, measured.heart.right) == ((12, 19), (21, 19))
    assert (measured.chest.left[0], measured.chest.right[0]) == (4, 27)


def test_a_batch_under_vmap():
    hearts = np.array([[0, 0, 1, 1, 0, 0], [0, 1, 1, 1, 0, 0], [0] * 6], bool)
    lungs = np.array([[1, 1, 0, 0, 1, 0], [1, 0, 0, 0, 1, 1], [1] * 6], bool)
    np.testing.assert_allclose(jax.vmap(ratio)(hearts, lungs), [2 / 5, 3 / 6, np.nan])


@given(st.sampled_from(list(chest())), st.integers(0, 30), st.sampled_from([0, 30]))
def test_a_small_connected_component_changes_nothing(name, y, x):
    masks = chest()
    masks[name] |= box(y, y + 2, x, x + 2)
    assert measure(with_unions(masks)).ctr == 10 / 24


@pytest.mark.parametrize(
    "masks",
    [
        chest() | {"heart": EMPTY},
        chest() | {"left_lung": EMPTY},
        chest() | {"left_lung": box(0, 2, 30, 32)},
        chest() | {"heart": box(26, 30, 0, 32)},
        {"lungs": chest()["right_lung"], "heart": chest()["heart"]},
        {"lungs": chest()["right_lung"]},
    ],
)
def test_no_ratio_without_a_heart_between_two_lungs(masks):
    assert measure(with_unions(masks)) is None


def test_against_wingspans_column(real_data):
    cases = [case for case in list_datasets([real_data / "wingspan"], []) if case.ctr]
    errors = np.abs([measure(load_case(case)[1]).ctr - case.ctr for case in cases])
    assert len(errors) == 183
    assert errors.mean() < 0.002
