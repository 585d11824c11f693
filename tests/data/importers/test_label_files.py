import matplotlib.image
import nibabel
import numpy as np
import pytest

from tests.support import box, picture, save

NODULE = box(4, 9, 20, 27)


@pytest.fixture
def source(tmp_path):
    save(tmp_path / "source/images/a.png", picture(0))
    (tmp_path / "source/labels").mkdir()
    return tmp_path / "source"


def test_a_colour_maps_background_must_be_named(source, imported):
    matplotlib.image.imsave(source / "labels/a.png", NODULE)
    assert "'#440154=background'" in imported("labelmap", "--labels", "*=nodule", status=2).err
    result = imported("labelmap", "--labels", "#440154=background,*=nodule")
    assert result.masks == {"nodule/a": NODULE.tolist()}


def test_a_white_background_is_not_taken_for_a_label(source, imported):
    save(source / "labels/a.png", ~NODULE)
    assert "marked all round its rim" in imported("labelmap", "--labels", "*=nodule", status=2).err


def test_black_paint_on_a_clear_sheet_is_a_label(source, imported):
    save(source / "labels/a.png", np.uint8(NODULE[..., None] * [0, 0, 0, 255]))
    assert imported("labelmap", "--labels", "*=nodule").masks == {"nodule/a": NODULE.tolist()}


def test_a_second_folder_of_masks_is_not_passed_over(source, imported):
    for folder in ("labels", "masks"):
        save(source / folder / "a.png", NODULE)
    assert "hold masks. Give one" in imported("labelmap", "--labels", "*=nodule", status=2).err


@pytest.mark.parametrize("value", [0.4, np.nan])
def test_fractions_are_not_rounded_away(value, source, imported):
    image = nibabel.Nifti1Image(np.float32(np.where(NODULE, value, 0)), np.eye(4))
    nibabel.save(image, source / "labels/a.nii")
    assert "fractions or NaN" in imported("nifti", "--labels", "1=nodule", status=2).err
