"""What a person has changed or added in an output folder survives every later command."""

import csv
import shutil

import numpy as np
import pydicom
import pytest
from PIL import Image

from benchmarks.forms import write_dicom
from jcxr.io.masks import read_mask
from jcxr.io.output_folder import OutputFolder
from jcxr.workflows.predict.corrections import Correction
from tests.support import box, rows_of, save


@pytest.fixture
def films(phantoms, tmp_path):
    """The PNG films `001` and `b`, and the DICOM film `c`."""
    first, second, third = sorted((phantoms / "images").iterdir())[:3]
    (folder := tmp_path / "films").mkdir()
    shutil.copy(first, folder / "001.png")
    shutil.copy(second, folder / "b.png")
    write_dicom(folder / "c.dcm", np.asarray(Image.open(third), np.uint16))
    return folder


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def predict(run, films, out, jcxr_cli):
    """Predicts, and returns the rows by id."""

    def call(*flags, status=0):
        result = jcxr_cli("predict", films, "--model", run, "--out", out, *flags)
        assert result.status == status, result.err
        return {row["id"]: row for row in rows_of(out / "results.csv")}

    return call


def edit(path, widen):
    """Adds a column of pixels beside a mask, or else a hole in it."""
    mask = np.array(Image.open(path))
    rows, columns = np.nonzero(mask)
    if widen:
        mask[rows[columns.argmax()], columns.max() + 1] = 255
    else:
        mask[int(rows.mean()), int(columns.mean())] = 0
    return save(path, mask).read_bytes()


def write_rows(path, rows, **options):
    with path.open("w", newline="", encoding="utf-8-sig") as file:
        writer = csv.DictWriter(file, list({key: 0 for row in rows for key in row}), **options)
        writer.writeheader()
        writer.writerows(rows)


@pytest.mark.parametrize("flags", [(), ("--view=PA",), ("--shard=0/1",)])
def test_an_edited_mask_is_kept_and_measured_until_it_is_deleted(flags, predict, out):
    before = predict()
    paths = [out / "masks/heart/001.png", out / "masks/heart/b.png"]
    edited = [edit(paths[0], widen=True), edit(paths[1], widen=False)]
    after = predict(*flags)
    assert [path.read_bytes() for path in paths] == edited
    assert [after[name]["reviewed"] for name in ("001", "b", "c")] == ["corrected", "corrected", ""]
    heart, chest = (int(before["001"][f"{name}_width_px"]) for name in ("heart", "chest"))
    assert float(after["001"]["ctr"]) == round((heart + 1) / chest, 4)
    assert (after["001"]["status"], after["001"]["model_ctr"]) == ("ok", before["001"]["ctr"])
    assert after["001"]["message"].startswith("A person edited heart.")
    assert after["b"]["ctr"] == before["b"]["ctr"]
    assert int(after["b"]["heart_area_px"]) == int(before["b"]["heart_area_px"]) - 1
    assert predict(*flags) == after
    paths[0].unlink()
    again = predict(*flags)["001"]
    assert (again["ctr"], again["reviewed"]) == (before["001"]["ctr"], "")


def test_an_edited_union_is_shared_out_to_its_sides(predict, out):
    before = predict()["b"]
    edit(out / "masks/lungs/b.png", widen=True)
    after = predict()["b"]
    grown = [int(after[k]) - int(before[k]) for k in ("left_lung_area_px", "right_lung_area_px")]
    assert (grown, int(after["chest_width_px"]) - int(before["chest_width_px"])) == ([1, 0], 1)
    assert read_mask(str(out / "masks/left_lung/b.png")).sum() == int(after["left_lung_area_px"])
    edit(out / "masks/right_lung/b.png", widen=False)
    row = predict()["b"]
    assert "The edited lungs and its edited sides disagree" in row["message"]


def test_a_mask_that_is_only_saved_again_is_no_review(predict, out):
    before = predict()["b"]
    path = out / "masks/heart/b.png"
    Image.open(path).convert("RGB").save(path)
    after = predict()["b"]
    assert (after["reviewed"], after["ctr"], after["status"]) == ("", before["ctr"], "ok")


@pytest.mark.parametrize("fault", ["another size", "another film"])
def test_an_edit_that_cannot_be_used_is_kept_and_withholds_the_ctr(fault, predict, films, out):
    predict()
    path = out / "masks/heart/b.png"
    edit(path, widen=True)
    if fault == "another size":
        save(path, np.asarray(Image.open(path))[1:])
    else:
        predict()
        save(films / "b.png", np.roll(Image.open(films / "b.png"), 3, 1))
        save(path, box(30, 40, 2, 60, (64, 64)))
    edited = path.read_bytes()
    for row in (predict()["b"], predict()["b"]):
        assert (row["status"], row["ctr"], row["reviewed"]) == ("flagged", "", "")
        assert "Kept masks/heart/b.png" in row["message"] and path.read_bytes() == edited


def test_the_models_chest_follows_a_lung_that_was_made_narrower():
    model = {"heart": box(10, 20, 12, 22), "lungs": box(4, 24, 3, 10) | box(4, 24, 22, 29)}
    model["lungs_with_heart"] = box(4, 28, 2, 30)
    facts = {"film": "", "model": "", "tilt": 0, "spacing": None, "spacing_source": ""}
    for erased, chest_width in ((box(4, 6, 0, 32), 28), (box(0, 32, 0, 5), 25)):
        masks = model | {"lungs": model["lungs"] & ~erased}
        correction = Correction({"status": "ok", "facts": facts}, model, masks)
        revision = correction.revision("page", (), seen_whole=True)
        assert revision.cells["ctr"] == round(10 / chest_width, 4)
        assert (revision.edited, revision.vouched) == (["lungs"], ["heart", "lungs"])


def test_dicom_objects_are_written_anew_and_say_that_a_person_edited_them(predict, out):
    predict("--dicom")
    paths = [out / f"dicom/{kind}/c.dcm" for kind in ("seg", "sr")]
    before = [pydicom.dcmread(path).SOPInstanceUID for path in paths]
    edit(out / "masks/heart/c.png", widen=True)
    row = predict("--dicom")["c"]
    seg, sr = map(pydicom.dcmread, paths)
    assert {seg.SOPInstanceUID, sr.SOPInstanceUID}.isdisjoint(before)
    assert all("edited by a person" in each.SeriesDescription for each in (seg, sr))
    kinds = [segment.SegmentAlgorithmType for segment in seg.SegmentSequence]
    assert kinds == ["AUTOMATIC", "AUTOMATIC", "SEMIAUTOMATIC"]
    np.testing.assert_array_equal(seg.pixel_array[2], read_mask(str(out / "masks/heart/c.png")))
    values = [element.value for element in sr.iterall() if element.keyword == "NumericValue"]
    assert (
        float(row["ctr"]) == float(values[0]) and b"A person edited heart." in paths[1].read_bytes()
    )


def test_an_edited_seg_is_kept_and_measured(predict, out):
    before = predict("--dicom")["c"]
    seg = pydicom.dcmread(path := out / "dicom/seg/c.dcm")
    frames = seg.pixel_array.copy()
    frames[2] |= np.roll(frames[2], 2, axis=1)
    seg.PixelData = np.packbits(frames, bitorder="little").tobytes()
    seg.save_as(path)
    edited = path.read_bytes()
    for flags in (["--dicom", "--view=PA"], []):
        row = predict(*flags)["c"]
        assert (path.read_bytes(), row["reviewed"]) == (edited, "corrected")
        assert int(row["heart_width_px"]) == int(before["heart_width_px"]) + 2
        np.testing.assert_array_equal(read_mask(str(out / "masks/heart/c.png")), frames[2])


def test_masks_of_other_structures_outlive_even_their_film(predict, films, out):
    predict()
    nodule = save(out / "masks/nodule/b.png", np.eye(64, dtype=bool))
    predict("--view=PA")
    (films / "b.png").write_text("oops")
    assert predict(status=1)["b"]["status"] == "failed"
    assert list(out.glob("masks/*/b.png")) == [nodule]


def test_typed_columns_cells_and_rows_stay_in_the_table(predict, out):
    rows = predict()
    ratio = rows["b"]["ctr"]
    # As a spreadsheet saves it in Germany: sorted, and with its own way of writing numbers.
    typed = [{**row, "ctr": row["ctr"].replace(".", ",")} for row in reversed(rows.values())]
    typed[1] |= {"ctr": "0,61", "Reader": "=Müller"}
    typed[2] |= {"id": "1", "Reader": "Lee"}
    write_rows(out / "results.csv", [*typed, {"id": "outside", "ctr": "0,4"}], delimiter=";")
    for flags in (["--view=AP"], [], ["--shard=0/1"]):
        rows = predict(*flags)
        assert list(rows) == ["001", "b", "c", "outside"]
        assert [row["Reader"] for row in rows.values()] == ["Lee", "=Müller", "", ""]
        assert [row["ctr_edited"] for row in rows.values()] == ["", "0,61", "", ""]
        assert (rows["b"]["ctr"], rows["outside"]["ctr"]) == (ratio, "0,4")


@pytest.mark.parametrize(
    ("name", "content"),
    [("results.csv", "id,note\nb,Köln\n".encode("cp1252")), ("report.html", b"x")],
)
def test_what_cannot_be_merged_stops_the_command(name, content, predict, films, out, jcxr_cli):
    predict()
    (out / name).write_bytes(content)
    result = jcxr_cli("predict", films, "--out", out)
    assert (result.status, name in result.err, (out / name).read_bytes()) == (2, True, content)


def test_a_folder_that_has_lost_its_hidden_files_loses_nothing_more(predict, out):
    write_rows(out / "results.csv", [row | {"note": "seen"} for row in predict().values()])
    edited = edit(out / "masks/heart/b.png", widen=True)
    shutil.rmtree(out / ".jcxr")
    (out / ".journal.jsonl").unlink()
    rows = predict()
    assert (out / "masks/heart/b.png").read_bytes() == edited
    assert [(row["note"], row["status"]) for row in rows.values()] == [
        ("seen", status) for status in ("ok", "ok", "ok")
    ]


def test_results_within_the_films_are_no_films(run, films, jcxr_cli):
    for name in ("first", "deep/second", "."):
        call = "predict", films, "--model", run, "--out", films / name, "--overlays", "--dicom"
        assert jcxr_cli(*call).status == 0
        assert [row["id"] for row in rows_of(films / name / "results.csv")] == ["001", "b", "c"]


def test_names_with_line_breaks_resume(predict, films):
    (films / "Icon\r").touch()
    (films / "b.png").rename(films / "two\rlines.png")
    assert list(predict()) == list(predict()) == ["001", "c", "two\rlines"]


@pytest.mark.parametrize("command", ["predict", "evaluate", "score", "study"])
def test_a_second_job_in_a_folder_is_refused(command, run, phantoms, out, jcxr_cli):
    words = {"predict": [phantoms], "score": [phantoms, phantoms]}
    words = words.get(command, ["--data", phantoms, "--model", run])
    with OutputFolder(out).claimed():
        result = jcxr_cli(command, *words, "--out", out)
    assert (result.status, "Another process" in result.err) == (2, True)
    assert [path.name for path in out.iterdir()] == [".jcxr"]


@pytest.mark.parametrize("name", ["scores.csv", "ctr.csv", "summary.json", "report.html"])
def test_scores_replace_only_unchanged_scores(name, phantoms, out, tmp_path, jcxr_cli):
    call = "score", phantoms, phantoms, "--split=test", "--out"
    assert [jcxr_cli(*call, out, f"--tolerance={n}").status for n in (1, 2)] == [0, 0]
    for folder in (out, tmp_path):
        (folder / name).write_text("mine")
        result = jcxr_cli(*call, folder)
        assert (result.status, name in result.err, (folder / name).read_text()) == (2, True, "mine")
