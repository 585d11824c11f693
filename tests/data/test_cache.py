import dataclasses

import numpy as np
import pytest

from jcxr.data import cache, examples
from jcxr.data.fingerprints import fingerprint_film
from jcxr.data.folder import list_datasets
from jcxr.imaging.structures import Structures
from tests.support import box, make_dataset, picture, save

WANTED = Structures(("lungs", "heart"))


def whole_film(film):
    return np.s_[:, :], film.pixels


def store_in(folder, wanted=WANTED):
    def make(case):
        return examples.make_example(case, whole_film, wanted)

    return cache.Cache(folder, make, wanted)


@pytest.fixture
def case(tmp_path):
    return list_datasets([make_dataset(tmp_path / "set", 1)], [])[0]


def test_a_case_is_decoded_once(case, tmp_path, monkeypatch):
    fingerprint = store_in(tmp_path).add(case)
    monkeypatch.delattr(examples, "load_checked_case")
    later = store_in(tmp_path)
    assert later.add(case).film == fingerprint.film
    image, masks, target, _ = later.get(case)
    assert target is None
    np.testing.assert_allclose(image, picture((0, 0)) / 255, atol=5e-4)
    np.testing.assert_array_equal(masks["heart"], 255 * box(14, 26, 12, 22))
    assert masks["lungs"].sum() == 255 * 320


def test_a_changed_file_or_a_damaged_entry_is_decoded_again(case, tmp_path):
    store = store_in(tmp_path / "cache")
    before = store.add(case)
    entry = next(tmp_path.glob("cache/*/*"))
    whole = entry.read_bytes()
    for damaged in (b"", whole[:-9], whole[:1500] + bytes(100) + whole[1600:]):
        entry.write_bytes(damaged)
        assert store.add(case).masks == before.masks
        assert entry.read_bytes() == whole
    save(tmp_path / "set/masks/heart/c0.png", box(1, 3, 1, 3))
    after = store.add(case)
    assert (after.film == before.film, after.masks == before.masks) == (True, False)
    assert store.get(case).masks["heart"].sum() == 255 * 4


def test_only_wanted_masks_and_their_mirror_images_are_kept(case, tmp_path):
    store = store_in(tmp_path, Structures(("left_lung",)))
    store.add(case)
    assert set(store.get(case).masks) == {"left_lung", "right_lung"}


def test_a_pair_keeps_its_target_until_that_file_changes(case, tmp_path):
    store = cache.Cache(tmp_path, lambda c: examples.make_pair_example(c, whole_film), "pairs")
    pair = dataclasses.replace(case, target=str(save(tmp_path / "target.png", picture(1))))
    fingerprint, example = examples.make_pair_example(pair, whole_film)
    assert store.add(pair).masks == fingerprint.masks
    assert (store.get(pair).masks, example.target.dtype) == ({}, np.uint8)
    np.testing.assert_array_equal(store.get(pair).target, example.target, strict=True)
    save(tmp_path / "target.png", picture(2))
    assert store.add(pair).masks != fingerprint.masks


def test_a_pair_without_a_target_is_its_film_alone(case):
    fingerprint, example = examples.make_pair_example(case, whole_film)
    assert (example.masks, example.target) == ({}, None)
    assert fingerprint.masks == fingerprint_film(case).masks
