import math
import shutil

import pytest

from tests.io.test_dicom import write as write_dicom
from tests.support import box, chest, make_dataset, picture, rows_of, save_masks, summary_of

EMPTY = box(0, 0, 0, 0)


@pytest.fixture
def score(tmp_path, jcxr_cli):
    """Scores `predicted` against `truth`, which start as four equal cases."""
    make_dataset(tmp_path / "truth", 4, "id,site,ctr\nc0,a,0.5\nc1,a,\nc2,b,\nc3,b,")
    for index in range(4):
        save_masks(tmp_path / "predicted", f"c{index}", chest())
    folders = tmp_path / "predicted", tmp_path / "truth", "--out", tmp_path / "out"
    return lambda *flags: jcxr_cli("score", *folders, *flags)


def test_missed_absent_and_unlabelled_structures(score, tmp_path):
    save_masks(tmp_path / "predicted", "c1", {"heart": EMPTY})
    for side in ("predicted", "truth"):
        save_masks(tmp_path / side, "c2", {"heart": EMPTY})
    (tmp_path / "truth/masks/heart/c3.png").unlink()
    assert score("--by", "Site").status == 0
    hearts = [row for row in rows_of(tmp_path / "out/scores.csv") if row["structure"] == "heart"]
    assert [(row["id"], row["dice"]) for row in hearts] == [
        ("c0", "1.0"),
        ("c1", "0.0"),
        ("c2", ""),
    ]
    summary = summary_of(tmp_path / "out")
    heart = summary["structures"]["heart"]
    assert (heart["dice"]["n"], heart["dice"]["mean"]) == (2, 0.5)
    assert heart["hd95"]["max"] == pytest.approx(32 * math.sqrt(2))
    assert summary["by"]["site"]["b"]["structures"]["heart"]["dice"]["mean"] is None
    assert (summary["ctr"]["n"], summary["ctr"]["missed"]) == (2, 1)
    assert summary["ctr"]["absolute_error"]["mean"] == pytest.approx((2 / 24 + 14 / 24) / 2)


def test_a_missing_or_faulty_prediction_scores_worst_and_fails(score, tmp_path):
    (tmp_path / "predicted/masks/heart/c0.png").unlink()
    save_masks(tmp_path / "predicted", "c1", {"heart": box(0, 9, 0, 9, (9, 9))})
    result = score()
    assert result.status == 1
    assert "such as c0" in result.err
    assert "c1.png is 9x9" in result.err
    assert summary_of(tmp_path / "out")["structures"]["heart"]["dice"]["mean"] == 0.5


def test_millimetres_only_if_every_film_has_a_spacing(score, tmp_path):
    save_masks(tmp_path / "predicted", "c0", {"heart": box(17, 29, 12, 22)})
    found = []
    for index in range(4):
        (tmp_path / f"truth/images/c{index}.png").unlink()
        pixels = picture(index).astype("uint16")
        write_dicom(tmp_path / f"truth/images/c{index}.dcm", pixels, PixelSpacing=[0.5, 2])
        score()
        summary = summary_of(tmp_path / "out")
        found.append((summary["structures"]["heart"]["hd95"]["max"], summary["distance_unit"]))
    assert found == [(3, "px")] * 3 + [(1.5, "mm")]


def test_an_unknown_column_is_refused(score):
    assert "Did you mean site?" in score("--by", "sit").err


def test_masks_alone_can_be_scored(score, tmp_path):
    shutil.rmtree(tmp_path / "truth/images")
    for path in tmp_path.glob("truth/masks/*/c3.png"):
        path.unlink()
    assert score().status == 0
    assert summary_of(tmp_path / "out")["structures"]["lungs"]["dice"]["n"] == 3


def test_predictions_of_a_whole_data_set_score_as_those_of_its_images(
    run, phantoms, tmp_path, jcxr_cli
):
    for name, films in (("whole", phantoms), ("images", phantoms / "images")):
        jcxr_cli("predict", films, "--model", run, "--out", tmp_path / name)
        assert (
            jcxr_cli("score", tmp_path / name, phantoms, "--out", tmp_path / name / "s").status == 0
        )
    assert rows_of(tmp_path / "whole/s/scores.csv") == rows_of(tmp_path / "images/s/scores.csv")
