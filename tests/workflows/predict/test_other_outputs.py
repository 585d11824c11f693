"""Crops, the table of masks, areas and boxes, and Secondary Captures."""

import shutil
import subprocess

import numpy as np
import pydicom
import pytest
from PIL import Image
from scipy import ndimage

from benchmarks.forms import write_dicom
from jcxr.errors import InputError
from jcxr.io import mask_table
from jcxr.io.masks import read_mask
from tests.support import box, rows_of, save

FIRST = "synthetic_0000"


@pytest.fixture
def predict(run, phantoms, tmp_path, jcxr_cli):
    def call(name, *flags, films=phantoms / "images"):
        result = jcxr_cli("predict", films, "--model", run, "--out", tmp_path / name, *flags)
        assert result.status == 0, result.err
        return tmp_path / name

    return call


def test_run_lengths_by_hand():
    mask = np.array([[0, 1, 1], [1, 0, 0]], bool)
    assert mask_table.encode_runs(mask) == "2 2 4 1"
    for text in ("2 2 4 1", " 2 3 "):
        np.testing.assert_array_equal(mask_table.decode_runs(text, (2, 3)), mask)
    assert not mask_table.decode_runs("", (2, 3)).any()


@pytest.mark.parametrize("text", ["2", "0 1", "6 2", "1 3 2 1", "1 -1", "a b", "1 " + "9" * 30])
def test_runs_that_are_no_mask_are_refused(text):
    with pytest.raises(InputError, match="line 2, is no mask"):
        mask_table.TableMask("line 2", "2", "3", text).decode()


def test_the_table_of_masks_scores_and_imports_as_the_files_do(
    predict, phantoms, tmp_path, jcxr_cli
):
    files, table = predict("files"), predict("table", "--mask-table")
    assert not (table / "masks").exists()
    content = (table / "masks.csv").read_bytes()
    for shard in ("0/2", "1/2"):
        shards = predict("shards", "--mask-table", "--shard", shard)
    assert (shards / "masks.csv").read_bytes() == content
    for spool in table.glob(".jcxr/masks-*"):
        spool.unlink()
    assert (predict("table", "--mask-table") / "masks.csv").read_bytes() == content

    for folder in (files, table):
        assert jcxr_cli("score", folder, phantoms, "--out", folder / "scores").status == 0
    assert rows_of(files / "scores/scores.csv") == rows_of(table / "scores/scores.csv")
    data = tmp_path / "data"
    assert jcxr_cli("import", "rle", table, data, "--images", phantoms / "images").status == 0
    imported = list(data.glob("masks/*/*"))
    assert len(imported) == 60
    assert all(
        path.read_bytes() == (files / path.relative_to(data)).read_bytes() for path in imported
    )

    save(table / f"masks/heart/{FIRST}.png", box(30, 40, 20, 45, (64, 64)))
    assert rows_of(predict("table", "--mask-table") / "results.csv")[0]["heart_width_px"] == "25"
    assert mask_table.read_mask_table(table / "masks.csv")[FIRST]["heart"].decode().sum() == 250


def test_rows_give_areas_and_boxes_and_crops_hold_the_lungs(predict, phantoms):
    plain, masked = predict("plain", "--crop"), predict("masked", "--crop-masked")
    row, lungs = rows_of(plain / "results.csv")[0], read_mask(f"{plain}/masks/lungs/{FIRST}.png")
    ((rows, columns),) = ndimage.find_objects(np.uint8(lungs))
    height, width = rows.stop - rows.start, columns.stop - columns.start
    keys = "area_px", "box_x", "box_y", "box_width", "box_height"
    assert [int(row[f"lungs_{k}"]) for k in keys] == [
        lungs.sum(),
        columns.start,
        rows.start,
        width,
        height,
    ]

    down, across = round(height / 20), round(width / 20)
    part = np.s_[
        rows.start - down : rows.stop + down, columns.start - across : columns.stop + across
    ]
    film = np.asarray(Image.open(phantoms / f"images/{FIRST}.png"), float)
    greys = 255 * (film - film.min()) / np.ptp(film)
    for folder, expected in ((plain, greys), (masked, greys * lungs)):
        np.testing.assert_allclose(
            Image.open(folder / f"crops/{FIRST}.png"), expected[part], atol=0.51
        )


def test_a_secondary_capture_is_valid_and_is_never_taken_for_a_film(predict, phantoms, tmp_path):
    (films := tmp_path / "films").mkdir()
    pixels = np.asarray(Image.open(phantoms / f"images/{FIRST}.png"))
    tags = {"PatientID": "7", "StudyInstanceUID": "1.2.3", "ImagerPixelSpacing": [2, 3]}
    write_dicom(films / "a.dcm", pixels, **tags)
    out = predict("out", "--secondary-capture", films=films)
    (row,) = rows_of(out / "results.csv")
    assert float(row["heart_area_mm2"]) == 6 * int(row["heart_area_px"])
    capture = pydicom.dcmread(path := out / "dicom/sc/a.dcm")
    assert (capture.PatientID, capture.StudyInstanceUID) == ("7", "1.2.3")
    assert (
        capture.pixel_array.shape == (64, 64, 3) and np.ptp(capture.pixel_array, axis=2).max() > 99
    )
    if shutil.which("dciodvfy"):
        assert (
            "Error" not in subprocess.run(["dciodvfy", path], capture_output=True, text=True).stderr
        )
    shutil.copy(path, films / "b.dcm")
    assert rows_of(predict("out", films=films) / "results.csv")[1]["status"] == "skipped"
