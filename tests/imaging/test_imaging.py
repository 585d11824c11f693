import numpy as np
import pytest

from jcxr.imaging import geometry
from jcxr.imaging.contrast import stretch
from jcxr.imaging.morphology import remove_small_components
from jcxr.imaging.preprocessing import Preprocessing, to_film_grid
from jcxr.imaging.structures import Structures, canonical_name, mirror_name, with_unions
from tests.support import box, chest, picture


@pytest.mark.parametrize("shape", [(512, 512), (301, 733), (1000, 257)])
def test_a_mask_comes_back_to_its_place_on_the_film(shape):
    y, x = np.mgrid[: shape[0], : shape[1]] / np.array(shape)[:, None, None]
    mask = (x - 0.35) ** 2 + (y - 0.6) ** 2 < 0.06
    preprocessing = Preprocessing(128)
    region = preprocessing.region(mask)
    back = to_film_grid(geometry.coverage(mask, (128, 128)) / np.float32(255), region, shape) > 0.5
    assert (back != mask).sum() < 0.005 * mask.sum()
    np.testing.assert_allclose(np.argwhere(back).mean(0), np.argwhere(mask).mean(0), atol=0.1)


def test_shift():
    moved = geometry.shift(np.arange(16).reshape(4, 4), 1, -2)
    assert moved.tolist() == [[0, 8, 9, 10], [0, 12, 13, 14], [0] * 4, [0] * 4]


def test_stretch():
    assert stretch(np.array([-30000, 0, 30000], np.int16)).tolist() == [0, 0.5, 1]
    assert stretch(np.full(3, 7)).tolist() == [0, 0, 0]
    assert stretch(np.r_[0:100, 10_000], 1)[[1, 50, 99, 100]].tolist() == [0, 0.5, 1, 1]


def test_small_components_go_and_a_small_second_lung_stays():
    lungs = box(0, 20, 0, 10) | box(0, 5, 20, 26)
    assert (remove_small_components(lungs | box(29, 31, 29, 31)) == lungs).all()


def test_names():
    assert canonical_name(" Left Lung") == canonical_name("left-lung") == "left_lung"
    assert [mirror_name(n) for n in ("left_lung", "right_rib_3", "heart", "left")] == [
        "right_lung",
        "left_rib_3",
        "heart",
        "left",
    ]
    structures = Structures.of(["nodule", "heart", "lungs", "right_lung", "left_lung"])
    assert structures.names == ("left_lung", "right_lung", "heart", "nodule")
    assert structures.unions == {"lungs": (0, 1)}


def test_a_union_is_derived_only_where_none_is_given():
    assert with_unions(chest())["lungs"].sum() == 2 * 20 * 8
    assert with_unions(chest() | {"lungs": box(0, 1, 0, 1)})["lungs"].sum() == 1


@pytest.mark.parametrize("shape", [(5, 9), (32, 32), (101, 257)])
def test_resizing_part_of_a_plane_gives_the_mask_of_the_whole(shape):
    plane = picture(3) / np.float32(255) - 0.7
    mask = geometry.positive_runs(plane, shape).draw(shape)
    np.testing.assert_array_equal(mask, geometry.resize(plane, shape) > 0)


def test_averaging_a_large_film_in_blocks_moves_nothing():
    rows, columns = np.indices((1003, 997), np.float32) + 0.5
    small = geometry.resize(rows / 1003 + columns / 997, (20, 20))
    np.testing.assert_allclose(
        small[1:-1, 1:-1], (np.indices((20, 20)).sum(0) + 1)[1:-1, 1:-1] / 20, atol=1e-3
    )
