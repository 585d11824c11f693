import shutil

import numpy as np
import pytest
from PIL import Image

import jcxr
from jcxr.workflows.predict.inputs import find_inputs
from tests.io.test_dicom import write as write_dicom
from tests.support import rows_of, save


@pytest.fixture
def films(phantoms, tmp_path):
    film = np.asarray(Image.open(phantoms / "images/synthetic_0001.png").resize((150, 110)))
    save(tmp_path / "films/ward/a.png", film)
    write_dicom(
        tmp_path / "films/1.2.3",
        4095 - 16 * film.astype("uint16"),
        "MONOCHROME1",
        ViewPosition="AP",
    )
    save(tmp_path / "films/blank.png", film * 0)
    (tmp_path / "films/broken.jpg").write_text("oops")
    return tmp_path / "films"


def test_a_mixed_folder(run, films, jcxr_cli):
    out = films / "out"
    for _ in range(2):  # The second call must not take the first one's masks for films.
        assert jcxr_cli("predict", films, "--model", run, "--out", out).status == 1
    rows = {row["id"]: row for row in rows_of(out / "results.csv")}
    statuses = {"1.2.3": "ok", "blank": "flagged", "broken": "failed", "ward/a": "ok"}
    assert {name: row["status"] for name, row in rows.items()} == statuses
    assert rows["blank"]["ctr"] == rows["broken"]["ctr"] == ""
    assert "AP film" in rows["1.2.3"]["message"]
    result = jcxr.load(run).predict(jcxr.read(films / "ward/a.png"))
    assert rows["ward/a"]["ctr"] == rows["1.2.3"]["ctr"] == str(round(result.ctr, 4))
    assert set(result.masks) == {"lungs", "left_lung", "right_lung", "heart"}
    for name, mask in result.masks.items():
        assert mask.shape == (110, 150)
        np.testing.assert_array_equal(Image.open(out / "masks" / name / "ward/a.png"), 255 * mask)


def test_a_film_that_fails_later_loses_its_old_masks(run, films, tmp_path, jcxr_cli):
    call = "predict", films / "ward", "--model", run, "--out", tmp_path / "out"
    assert jcxr_cli(*call).status == 0
    (films / "ward/a.png").write_text("oops")
    (tmp_path / "out/masks/.DS_Store").touch()
    assert "not a picture" in jcxr_cli(*call).err
    assert not list(tmp_path.glob("out/masks/*/*.png"))


def test_labels_and_other_films_results_are_not_overwritten(
    run, films, phantoms, tmp_path, jcxr_cli
):
    data = shutil.copytree(phantoms, tmp_path / "data")
    assert jcxr_cli("predict", data / "images", "--model", run, "--out", data).status == 2
    for film, status in (("ward", 0), ("blank.png", 2), ("ward/a.png", 0)):
        assert (
            jcxr_cli("predict", films / film, "--model", run, "--out", tmp_path / "o").status
            == status
        )


def test_two_inputs_never_share_an_id(tmp_path):
    for name in ("x/a.png", "x/a.jpg", "y/a.png", "x/b.png", "y/B.dcm", "y/a.png~2", "y/c.png"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    inputs = find_inputs([tmp_path / "x", tmp_path / "y", tmp_path / "y/c.png"])
    assert list(inputs) == ["a.jpg", "a.png", "b.png", "B.dcm", "a.png~2", "a.png~2~2", "c"]
