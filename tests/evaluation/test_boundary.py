import math

import numpy as np
import pytest
import surface_distance
from skimage import draw

from jcxr.evaluation.boundary import SurfaceDistances
from tests.support import box


def boundary(predicted, truth, **options):
    return SurfaceDistances(predicted, truth).metrics(**options)


def ellipse(*where):
    mask = np.zeros((200, 240), bool)
    mask[draw.ellipse(*where)] = True
    return mask


PREDICTED, TRUTH = ellipse(100, 110, 60, 80) | ellipse(20, 20, 9, 9), ellipse(104, 113, 66, 75)


def test_parallel_lines_by_hand():
    found = boundary(box(5, 6, 4, 20), box(8, 9, 4, 20), tolerance=1.5, spacing=(0.5, 9))
    assert found == {"hd95": 1.5, "mean_surface_distance": 1.5, "surface_dice": 1}


def test_a_point_beside_a_line_by_hand():
    """The point is 0 from the line, whose five pixels are 0, 1, 2, 3 and 4 from it."""
    found = boundary(box(0, 1, 0, 1), box(0, 1, 0, 5), tolerance=1)
    assert found == pytest.approx(
        {"hd95": 3.8, "mean_surface_distance": 10 / 6, "surface_dice": 0.5}
    )


def test_empty_masks():
    empty, some = box(0, 0, 0, 0, (30, 20)), box(1, 5, 1, 5, (30, 20))
    worst = {"hd95": 50, "mean_surface_distance": 50, "surface_dice": 0}
    assert boundary(empty, some, tolerance=2, spacing=(1, 2)) == worst
    assert boundary(some, empty, tolerance=2, spacing=(1, 2)) == worst
    assert all(map(math.isnan, boundary(empty, empty, tolerance=2).values()))


@pytest.mark.parametrize(
    ("spacing", "expected"),
    [((1.0, 1.0), [56.36729, 7.23026, 0.480952]), ((0.4, 0.7), [28.999273, 3.633837, 0.625])],
)
def test_against_values_from_monai(spacing, expected):
    found = boundary(PREDICTED, TRUTH, tolerance=3, spacing=spacing)
    assert list(found.values()) == pytest.approx(expected, rel=1e-5)


def test_close_to_deepminds_package_which_weighs_outlines_by_length():
    distances = surface_distance.compute_surface_distances(TRUTH, PREDICTED, (0.7, 0.7))
    found = boundary(PREDICTED, TRUTH, tolerance=3, spacing=(0.7, 0.7))
    hd95 = surface_distance.compute_robust_hausdorff(distances, 95)
    mean = np.mean(surface_distance.compute_average_surface_distance(distances))
    dice = surface_distance.compute_surface_dice_at_tolerance(distances, 3)
    assert list(found.values()) == pytest.approx([hd95, mean, dice], rel=0.06)
