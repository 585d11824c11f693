import shutil

import numpy as np
import pytest

from jcxr.data.folder import load_datasets
from jcxr.io.mask_table import encode_runs
from jcxr.io.masks import read_mask
from tests.support import box, make_dataset, rows_of, save

HEART = box(30, 45, 22, 43, (64, 64))
FIRSTS, SECONDS = ([f"p{n}/s{visit}/film" for n in range(6)] for visit in (0, 1))


@pytest.fixture
def import_(tmp_path, jcxr_cli):
    """Imports into `tmp_path / "data"`, checks that, and returns its cases by id."""

    def call(*flags, results="out"):
        result = jcxr_cli("import", "reviewed", tmp_path / results, tmp_path / "data", *flags)
        assert result.status == 0, result.err
        checked = jcxr_cli("check", tmp_path / "data")
        assert checked.status == 0, checked.err
        return {case.id: case for case in load_datasets([tmp_path / "data"])}

    return call


def test_only_what_a_person_answers_for_is_a_label(predict, reviewer, import_, tmp_path, jcxr_cli):
    predict()
    assert jcxr_cli("import", "reviewed", tmp_path / "out", tmp_path / "data").status == 2
    accepted, corrected, moved, rejected, edited, unseen = FIRSTS
    own = reviewer()
    own.decide(accepted)
    own.decide(corrected, masks={"heart": encode_runs(HEART)})
    ratio = own.decide(moved, moved={"heart": {"left": [22, 30], "right": [41, 30]}}).json["ctr"]
    own.decide(rejected, "reject", reason="rotated")
    save(tmp_path / f"out/masks/heart/{edited}.png", HEART)
    predict()

    cases, lungs = import_(), {"left_lung", "right_lung"}
    columns = "reviewed", "corrected", "accepted"
    assert {
        name: ({*case.masks}, *map(case.columns.get, columns)) for name, case in cases.items()
    } == {
        accepted: ({*lungs, "heart"}, "accepted", "", "heart left_lung right_lung"),
        corrected: ({*lungs, "heart"}, "corrected", "heart", "left_lung right_lung"),
        moved: (lungs, "corrected", "", "left_lung right_lung"),
        edited: ({"heart"}, "corrected", "heart", ""),
    }
    assert (cases[moved].ctr, cases[accepted].ctr) == (ratio, None)
    np.testing.assert_array_equal(read_mask(cases[corrected].masks["heart"]), HEART)

    own.decide(accepted, "reject", reason="on second thoughts")
    own.decide(moved, "clear")
    cases = import_("--unlabelled")
    assert cases.keys() == {*FIRSTS, *SECONDS} - {rejected}
    assert [cases[name].masks for name in (accepted, moved, unseen)] == [{}] * 3
    assert cases[moved].ctr is None


def test_patients_keep_their_split_from_round_to_round(
    predict, reviewer, import_, archive, tmp_path
):
    predict()
    own = reviewer()
    for name in FIRSTS:
        own.decide(name)
    first = {name: case.split for name, case in import_().items()}
    assert set(first.values()) == {"train", "val", "test"}

    # Another export has the same films under each other's names.
    def swap_names():
        for name, other in zip(FIRSTS, SECONDS[::-1], strict=True):
            paths = [archive / f"{each}.dcm" for each in (name, other, "spare")]
            for source, target in ((0, 2), (1, 0), (2, 1)):
                paths[source].rename(paths[target])

    swap_names()
    predict(out=tmp_path / "second")
    own = reviewer(tmp_path / "second")
    for name in own.keys:
        own.decide(name, masks={"heart": encode_runs(HEART)})
    cases = import_(results="second")
    assert len(cases) == 12 and {name: cases[name].split for name in first} == first
    assert len({(case.dicom_patient, case.split) for case in cases.values()}) == 6

    swap_names()
    cases = import_()  # The earlier decisions do not replace the later ones.
    assert all(np.array_equal(read_mask(case.masks["heart"]), HEART) for case in cases.values())


def test_a_data_set_of_ones_own_keeps_its_table_its_masks_and_its_drawn_split(
    predict, reviewer, import_, archive, tmp_path, jcxr_cli
):
    table = "Filename,Note\n" + "".join(f"c{n}.png,=mine\n" for n in range(10))
    data = make_dataset(tmp_path / "data", 10, table)
    shutil.copy(archive / f"{FIRSTS[0]}.dcm", data / "images/own.dcm")
    mine = save(data / "masks/heart/own.png", HEART).read_bytes()
    words = "score", data, data, "--split=test", "--out", tmp_path / "scores"
    jcxr_cli(*words)
    tested = {row["id"] for row in rows_of(tmp_path / "scores/scores.csv")}
    predict()
    reviewer().decide(FIRSTS[0])

    cases = import_()
    assert len(cases) == 11 and {*cases["own"].masks} == {"heart", "left_lung", "right_lung"}
    assert {name for name, case in cases.items() if case.split == "test"} == tested
    assert (data / "masks/heart/own.png").read_bytes() == mine
    assert (data / "cases.csv").read_text().splitlines()[1].startswith("c0.png,=mine,")
