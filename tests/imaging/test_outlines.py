import numpy as np
import pytest

from jcxr.imaging import outlines
from tests.support import box


def test_components_are_traced_from_the_left_without_small_ones_or_holes():
    mask = box(4, 28, 20, 30) & ~box(10, 20, 23, 27) | box(0, 16, 0, 8) | box(30, 31, 12, 13)
    left, right = outlines.trace(mask, 400)
    assert (left.real.min(), left.real.max(), left.imag.max()) == pytest.approx((0, 0.25, 0.5))
    np.testing.assert_array_equal(outlines.fill([right], mask.shape), box(4, 28, 20, 30))
    assert outlines.trace(np.zeros((8, 8), bool), 10) == []


def test_a_large_ellipse_comes_back_and_its_normals_point_out():
    y, x = np.indices((1500, 2000))
    mask = np.hypot((y - 700) / 400, (x - 900) / 600) < 1
    (outline,) = outlines.trace(mask, 512)
    assert (outlines.fill([outline], mask.shape) != mask).sum() < 0.001 * mask.sum()
    assert (outlines.normals(outline).conj() * (outline - outline.mean())).real.min() > 0


def test_what_lies_past_the_frame_is_cut_off():
    square = np.array([-1 - 1j, 0.5 - 1j, 0.5 + 2j, -1 + 2j])
    np.testing.assert_array_equal(outlines.fill([square], (32, 32)), box(0, 32, 0, 16))
