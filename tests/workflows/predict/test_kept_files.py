"""What a person has changed or added in an output folder survives every later command."""

import csv
import shutil

import numpy as np
import pydicom
import pytest
from PIL import Image

from benchmarks.forms import write_dicom
from jcxr.io.masks import encode_mask
from jcxr.io.output_folder import OutputFolder
from jcxr.workflows.predict.film_outputs import ResultsSchema
from jcxr.workflows.predict.kept_files import reconcile
from jcxr.workflows.predict.migrations import still_holds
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
def test_an_edited_mask_is_kept_and_its_row_never_contradicts_it(flags, predict, out):
    before = predict()
    paths = [out / "masks/heart/001.png", out / "masks/heart/b.png"]
    edited = [edit(paths[0], widen=True), edit(paths[1], widen=False)]
    after = predict(*flags)
    assert [path.read_bytes() for path in paths] == edited
    assert "Kept masks/heart/001.png" in after["001"]["message"]
    assert "Kept masks/heart/b.png" in after["b"]["message"]
    shown = [after["001"][key] for key in ("status", "ctr", "enlarged", "heart_width_px")]
    assert shown == ["flagged", "", "", ""]
    assert (after["b"]["status"], after["b"]["ctr"]) == ("ok", before["b"]["ctr"])
    assert "Kept" not in after["c"]["message"]
    paths[0].unlink()
    assert predict(*flags)["001"]["ctr"] == before["001"]["ctr"]


def test_the_models_chest_does_not_hide_a_lung_that_was_made_narrower(tmp_path):
    masks = {"heart": box(10, 20, 12, 22), "lungs": box(4, 24, 2, 10) | box(4, 24, 22, 30)}
    masks["lungs_with_heart"] = masks["lungs"]
    schema = ResultsSchema((), list(masks), (), "", overlays=False)
    row = {"id": "a", "status": "ok", "message": "", "ctr": 10 / 28}
    row |= {"heart_width_px": 10, "chest_width_px": 28}
    out = OutputFolder(tmp_path)
    with out.claimed():
        out.write({f"masks/{name}/a.png": encode_mask(mask) for name, mask in masks.items()})
        for first_column, status in ((5, "ok"), (2, "flagged")):
            edited = masks["lungs"] & ~box(0, 30, first_column, first_column + 1)
            (tmp_path / "masks/lungs/a.png").write_bytes(encode_mask(edited))
            assert reconcile(out, schema, row)["status"] == status


@pytest.mark.parametrize("erased", [False, True])
def test_an_edited_seg_is_kept_with_or_without_the_flag(erased, predict, out):
    ratio = predict("--dicom")["c"]["ctr"]
    seg = pydicom.dcmread(path := out / "dicom/seg/c.dcm")
    seg.ContentCreatorName = "Corrected"
    seg.PixelData = bytes(len(seg.PixelData)) if erased else seg.PixelData
    seg.save_as(path)
    edited = path.read_bytes()
    for flags in (["--dicom", "--view=PA"], []):
        row = predict(*flags)["c"]
        assert "Kept dicom/seg/c.dcm" in row["message"]
        assert (path.read_bytes(), row["ctr"]) == (edited, "" if erased else ratio)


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
        ("seen", status) for status in ("ok", "flagged", "ok")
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


@pytest.mark.parametrize(
    ("tags", "holds"),
    [
        ({}, True),
        ({"PresentationIntentType": "FOR PROCESSING"}, False),
        ({"SOPClassUID": pydicom.uid.DigitalXRayImageStorageForProcessing}, False),
    ],
)
def test_a_row_of_version_1_is_redone_if_its_pixels_are_now_converted(tags, holds, tmp_path):
    pixels = np.eye(64, dtype=np.uint16)
    path = write_dicom(tmp_path / "a.dcm", pixels, PixelIntensityRelationship="LIN", **tags)
    assert still_holds({"file": str(path), "view": ""}, "") == holds
