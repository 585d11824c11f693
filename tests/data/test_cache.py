import numpy as np
import pytest

from jcxr.data import cache
from jcxr.data.folder import list_datasets
from jcxr.imaging.preprocessing import Preprocessing
from tests.support import box, make_dataset, picture, save


@pytest.fixture
def case(tmp_path):
    return list_datasets([make_dataset(tmp_path / "set", 1)], [])[0]


def test_a_case_is_decoded_once(case, tmp_path, monkeypatch):
    identity = cache.Cache(tmp_path, Preprocessing(32)).add(case)
    monkeypatch.delattr(cache, "inspect")
    later = cache.Cache(tmp_path, Preprocessing(32))
    assert later.add(case).film == identity.film
    image, masks = later.get(case)
    np.testing.assert_allclose(image, picture((0, 0)) / 255, atol=5e-4)
    np.testing.assert_array_equal(masks["heart"], 255 * box(14, 26, 12, 22))
    assert masks["lungs"].sum() == 255 * 320


def test_a_changed_file_or_a_damaged_entry_is_decoded_again(case, tmp_path):
    store = cache.Cache(tmp_path / "cache", Preprocessing(32))
    before = store.add(case)
    next(tmp_path.glob("cache/*/*.npz")).write_bytes(b"")
    assert store.add(case).masks == before.masks
    save(tmp_path / "set/masks/heart/c0.png", box(1, 3, 1, 3))
    after = store.add(case)
    assert (after.film == before.film, after.masks == before.masks) == (True, False)
    assert store.get(case).masks["heart"].sum() == 255 * 4
