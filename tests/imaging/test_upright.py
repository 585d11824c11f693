import pytest

from jcxr.data.phantoms.radiograph import make_phantom
from jcxr.imaging.upright import find_turned_mask
from tests.support import box, chest, make_dataset, save_masks

MASKS = make_phantom(1, size=96).masks
LUNGS = MASKS["left_lung"] | MASKS["right_lung"]


def test_upright_and_mirrored_chests_pass():
    assert find_turned_mask(MASKS) is None
    assert find_turned_mask({name: mask[:, ::-1] for name, mask in MASKS.items()}) is None


def test_one_lung_in_two_components_passes():
    assert find_turned_mask({"lungs": box(2, 14, 4, 12) | box(16, 30, 4, 12)}) is None


@pytest.mark.parametrize(
    ("masks", "name", "cause"),
    [
        ({"lungs": LUNGS.T}, "lungs", "one above the other"),
        ({"lungs_with_heart": LUNGS[::-1]}, "lungs_with_heart", "widest at the top"),
        ({"lungs": LUNGS, "heart": MASKS["heart"][::-1]}, "heart", "upper part of the lungs"),
        ({"lungs": LUNGS, "clavicles": MASKS["left_clavicle"][::-1]}, "clavicles", "at the base"),
    ],
)
def test_a_turned_organ_is_named(masks, name, cause):
    found = find_turned_mask(masks)
    assert found[0] == name
    assert cause in found[1]


def test_check_lists_turned_masks(tmp_path, jcxr_cli):
    make_dataset(tmp_path)
    save_masks(tmp_path, "c1", {name: mask.T for name, mask in chest().items()})
    save_masks(tmp_path, "c2", {name: mask[::-1] for name, mask in chest().items()})
    first, second = jcxr_cli("check", tmp_path).err.splitlines()
    assert "left_lung/c1.png is turned" in first
    assert "heart/c2.png is upside down" in second


@pytest.mark.parametrize("name", ["wingspan", "hannover"])
def test_real_masks_are_not_faulted(name, real_data, jcxr_cli):
    assert jcxr_cli("check", real_data / name).status == 0
