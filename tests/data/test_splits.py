import collections

import numpy as np
import pytest
from PIL import Image

from jcxr.data.case import Case, SplitRule
from jcxr.data.fingerprints import fingerprint_cases
from jcxr.data.folder import list_datasets
from jcxr.data.splits import split_cases
from tests.support import picture, save


def drawn(patients, seed=0):
    """Returns the splits, by id, that are drawn for this many patients with two films each."""
    cases = [Case(f"{p}-{i}", "set", None, {}, f"p{p}") for p in range(patients) for i in range(2)]
    faults = []
    splits = {case.id: case.split for case in split_cases(cases, {}, SplitRule(seed), faults)}
    assert not faults
    return splits


def surveyed(*folders):
    """Lists, decodes and splits the folders' cases, and returns them with the faults."""
    faults = []
    cases = list_datasets(folders, faults)
    return split_cases(cases, fingerprint_cases(cases, faults), SplitRule(), faults), faults


def test_patients_are_split_whole_and_from_the_seed():
    splits = drawn(100)
    assert collections.Counter(splits.values()) == {"train": 140, "val": 20, "test": 40}
    assert all(splits[f"{p}-0"] == splits[f"{p}-1"] for p in range(100))
    assert splits == drawn(100) != drawn(100, seed=1)
    assert set(drawn(3).values()) == {"train", "val", "test"}
    assert set(drawn(2).values()) == {"train"}


def test_more_patients_move_no_training_film_to_the_test_split():
    before, after = drawn(100), drawn(130)
    assert not [name for name in before if (before[name], after[name]) == ("train", "test")]


@pytest.mark.parametrize("seed", range(3))
def test_splits_and_folds_balance_the_labelled_films(seed):
    cases = [Case(f"{i}", "set", None, {"heart": ""} if i < 20 else {}, f"{i}") for i in range(213)]

    def labelled(fold=None):
        split = split_cases(cases, {}, SplitRule(seed), [], fold)
        return collections.Counter(case.split for case in split if case.masks)

    assert labelled() == {"train": 14, "val": 2, "test": 4}
    folds = [labelled((index, 3)) for index in range(3)]
    assert sorted((fold["train"], fold["val"], fold["test"]) for fold in folds) == [
        (11, 2, 7),
        (11, 2, 7),
        (12, 2, 6),
    ]


@pytest.mark.parametrize("version", [1, 2])
def test_a_fold_is_not_drawn_again_by_the_run_that_trains_on_it(version):
    cases = [Case(f"{i}", "set", None, {}, f"{i}", "train", split_column="set") for i in range(30)]
    fold = split_cases(cases, {}, SplitRule(0, version), [], (1, 2))
    assert sum(case.split == "test" for case in fold) == 15
    assert split_cases(fold, {}, SplitRule(0, version), []) == fold


def test_a_patient_on_both_sides_is_a_fault():
    cases = [Case("a", "set", None, {}, "P1", "train"), Case("b", "set", None, {}, "p1", "test")]
    faults = []
    split_cases(cases, {}, SplitRule(), faults)
    assert len(faults) == 1
    assert "a in train and b in test" in faults[0]


@pytest.mark.parametrize("form", ["16-bit", "compressed", "resized"])
def test_a_picture_on_both_sides_is_a_fault_even_across_data_sets(form, tmp_path):
    film = picture(0, (256, 256))
    save(tmp_path / "a/images/x.png", film)
    save(tmp_path / "b/images/other.png", picture(1, (256, 256)))
    if form == "16-bit":
        save(tmp_path / "b/images/y.tif", film.astype(np.uint16) * 16)
    elif form == "compressed":
        save(tmp_path / "b/images/y.jpg", film, quality=75)
    else:
        Image.fromarray(film).resize((200, 150)).save(tmp_path / "b/images/y.png")
    (tmp_path / "a/cases.csv").write_text("id,split\nx,train")
    (tmp_path / "b/cases.csv").write_text("id,split\ny,test\nother,test")
    (fault,) = surveyed(tmp_path / "a", tmp_path / "b")[1]
    assert "x.png (train)" in fault
    assert "the same picture" in fault


def test_drawn_splits_keep_copies_together(tmp_path):
    for index in range(30):
        save(tmp_path / "images" / f"{index:02}.png", picture(index // 3))
    cases, faults = surveyed(tmp_path)
    assert not faults
    assert all(len({case.split for case in cases[i : i + 3]}) == 1 for i in range(0, 30, 3))


def test_no_two_real_films_are_taken_for_one(real_data):
    cases, faults = surveyed(*(real_data / name for name in ("wingspan", "montgomery", "shenzhen")))
    assert (len(cases), faults) == (872, [])
