import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from jcxr.imaging import geometry, morphology
from jcxr.imaging.runs import Runs

SIDES = st.integers(1, 40)


def test_runs_by_hand():
    mask = np.array([[1, 1, 0, 1], [1, 0, 0, 0], [0, 1, 1, 1]], bool)
    runs = Runs.of(mask)
    assert np.array(runs).T.tolist() == [[0, 0, 2], [0, 3, 4], [1, 0, 1], [2, 1, 4]]
    assert runs.components().tolist() == [0, 1, 0, 3]
    np.testing.assert_array_equal(runs.draw(mask.shape), mask)


@settings(max_examples=200)
@given(SIDES, SIDES, st.floats(0, 1), st.integers(0, 999))
def test_components_and_holes_are_scipys(height, width, density, seed):
    mask = np.random.default_rng(seed).random((height, width)) < density
    runs = Runs.of(mask)
    _, labels = np.unique(runs.components(), return_inverse=True)
    np.testing.assert_array_equal(np.repeat(labels + 1, runs.lengths), ndimage.label(mask)[0][mask])
    np.testing.assert_array_equal(morphology.fill_holes(mask), ndimage.binary_fill_holes(mask))


@settings(max_examples=200)
@given(st.tuples(SIDES, SIDES), st.tuples(SIDES, SIDES), st.floats(0, 4), st.integers(0, 999))
def test_enlarged_runs_are_pillows_mask(old, added, offset, seed):
    plane = np.float32(np.random.default_rng(seed).normal(size=old) + 1 - offset)
    shape = old[0] + added[0] - 1, old[1] + 3 * (added[1] - 1)
    expected = geometry.resize(plane, shape)
    clear = np.abs(expected) > 1e-4
    mask = geometry.positive_runs(plane, shape).draw(shape)
    np.testing.assert_array_equal(mask[clear], expected[clear] > 0)
