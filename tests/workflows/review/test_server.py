import errno
import shutil
from pathlib import Path

import numpy as np
import pydicom
import pytest

import jcxr
from jcxr.io.mask_table import encode_runs
from jcxr.io.masks import read_mask
from jcxr.io.output_folder import OutputFolder
from jcxr.workflows.predict import reviews
from jcxr.workflows.review.job import bring_up_to_date
from tests.support import box, rows_of, save

A, B, C = "p0/s0/film", "p0/s1/film", "p1/s0/film"
HEART = box(30, 45, 22, 43, (64, 64))
STORED = Path(__file__).parents[2] / "stored"


def test_only_the_page_itself_is_answered(predict, reviewer):
    predict()
    own = reviewer()
    get, film = own.client.get, f"/token/films/{own.keys[A]}"
    assert [get(path).status_code for path in ("/token/", "/token/page/main.js", film)] == [200] * 3
    for path in ("/", "/wrong/", "/tokenx/queue", "/page/main.js", "/é/"):
        assert (get(path).status_code, "token in this address" in get(path).text) == (403, True)
    for headers in ({"Host": "example.org"}, {"Origin": "http://localhost:1"}, {"Origin": "null"}):
        assert get(film, headers=headers).status_code == 403
        assert own.client.post(f"{film}/decision", headers=headers, json={}).status_code == 403
    assert (
        get(film, headers={"Host": "127.0.0.1:9", "Origin": "http://127.0.0.1:9"}).status_code
        == 200
    )
    others = "/token/page/../desk.py", "/token/results.csv", "/token/films/results.csv/pixels"
    assert [get(path).status_code for path in others] == [404, 404, 422]


@pytest.mark.parametrize("flags", [(), ("--mask-table",)])
def test_decisions_reach_the_table_and_outlast_another_model(flags, predict, reviewer, tmp_path):
    before, out = predict(*flags), tmp_path / "out"
    own = reviewer()
    assert len(own.keys) == 12
    chest = int(before[A]["chest_width_px"])
    assert own.decide(A, masks={"heart": encode_runs(HEART)}).json["ctr"] == round(21 / chest, 4)
    assert own.decide(B).json["reviewed"] == "accepted"
    assert own.decide(C, "reject", reason=" =rotated\n").json["status"] == "flagged"
    accepted = own.film(B)["masks"]

    result = bring_up_to_date(OutputFolder(out))
    assert result.counts == {"accepted": 1, "corrected": 1, "rejected": 1, "to do": 9}
    rows = {row["id"]: row for row in rows_of(out / "results.csv")}
    assert rows == predict(*flags)
    assert (rows[A]["heart_area_px"], rows[A]["model_ctr"]) == ("315", before[A]["ctr"])
    assert (rows[B]["ctr"], rows[C]["ctr"]) == (before[B]["ctr"], "")
    assert rows[C]["message"].startswith("A person rejected this: =rotated.")

    later = predict(model=STORED / "model-1.safetensors")
    assert [later[name]["ctr"] for name in (A, B, C)] == [rows[name]["ctr"] for name in (A, B, C)]
    np.testing.assert_array_equal(read_mask(f"{out}/masks/heart/{A}.png"), HEART)
    assert encode_runs(read_mask(f"{out}/masks/heart/{B}.png")) == accepted["heart"]


def test_a_film_that_failed_keeps_its_row_when_a_review_ends(run, archive, tmp_path, jcxr_cli):
    path, out = archive / f"{A}.dcm", tmp_path / "out"
    path.write_bytes(path.read_bytes()[:-100])
    assert jcxr_cli("predict", archive, "--model", run, "--out", out).status == 1
    before = [(out / name).read_bytes() for name in ("results.csv", "studies.csv", "report.html")]
    assert bring_up_to_date(OutputFolder(out)).counts["to do"] == 11
    assert [
        (out / name).read_bytes() for name in ("results.csv", "studies.csv", "report.html")
    ] == before


def test_moved_widths_decide_the_ctr_and_a_decision_can_be_withdrawn(predict, reviewer, tmp_path):
    before = predict()[A]
    own, path = reviewer(), tmp_path / f"out/masks/heart/{A}.png"
    model_file = path.read_bytes()
    moved = {
        "heart": {"left": [41, 30], "right": [22, 40]},
        "chest": {"left": [7, 9], "right": [56, 9]},
    }
    own.decide(A, moved=moved, masks={"heart": encode_runs(HEART)})
    assert (own.film(A)["measured"], own.film(A)["moved"]) == (0.4, ["heart", "chest"])
    assert (predict()[A]["ctr"], path.read_bytes() == model_file) == ("0.4", False)
    own.decide(A, "clear")
    assert (path.read_bytes(), predict()[A]) == (model_file, before)


def test_a_flagged_film_comes_first_and_has_a_ctr_once_it_is_accepted(
    predict, reviewer, monkeypatch
):
    monkeypatch.setattr("jcxr.inference.pipeline.MIN_QUALITY", 2)
    rows = predict("--dicom")
    own = reviewer()
    assert [rows[name]["quality"] for name in own.keys] == sorted(
        (rows[name]["quality"] for name in own.keys), key=float
    )
    own.decide(A)
    rows = predict("--dicom")
    assert (rows[A]["status"], rows[B]["status"], rows[B]["ctr"]) == ("ok", "flagged", "")
    assert float(rows[A]["ctr"]) == round(own.film(A)["measured"], 4)
    refused = own.decide(B, masks={"heart": ""})
    assert (refused.status_code, "or reject it" in refused.text) == (422, True)


def test_a_second_tab_or_another_tool_is_never_overwritten(predict, reviewer, tmp_path):
    predict()
    first, second = reviewer(), reviewer()
    versions = {name: second.film(name)["version"] for name in (A, B)}
    first.decide(A, masks={"heart": encode_runs(HEART)})
    save(tmp_path / f"out/masks/heart/{B}.png", HEART)
    for name, version in versions.items():
        assert second.decide(name, "reject", reason="no", version=version).status_code == 409
        assert second.film(name)["masks"]["heart"] == encode_runs(HEART)
    narrower = HEART & box(0, 64, 0, 40, (64, 64))
    second.decide(B, masks={"heart": encode_runs(narrower)})
    assert [predict()[name]["heart_width_px"] for name in (A, B)] == ["21", "18"]
    np.testing.assert_array_equal(read_mask(f"{tmp_path}/out/masks/heart/{B}.png"), narrower)


@pytest.mark.parametrize("full_at", ["the decision", "its masks"])
def test_a_full_disk_loses_nothing(full_at, predict, reviewer, tmp_path, monkeypatch):
    predict()
    own = reviewer()
    own.decide(A)

    def fail(*args, **options):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(
            *((reviews, "write_json") if full_at == "the decision" else (OutputFolder, "offer")),
            fail,
        )
        response = own.decide(A, masks={"heart": encode_runs(HEART)})
    if full_at == "the decision":
        assert (response.status_code, "Free some disk space" in response.text) == (507, True)
        assert predict()[A]["reviewed"] == "accepted"
        response = own.decide(A, masks={"heart": encode_runs(HEART)})
    assert (response.status_code, predict()[A]["heart_width_px"]) == (200, "21")
    np.testing.assert_array_equal(read_mask(f"{tmp_path}/out/masks/heart/{A}.png"), HEART)


def test_pixels_are_the_films_own_and_a_missing_one_is_named(predict, reviewer, archive):
    predict()
    own = reviewer()
    path, address = archive / f"{A}.dcm", f"/token/films/{own.keys[A]}/pixels"
    greys = np.frombuffer(own.client.get(address).data, "<u2").reshape(64, 64)
    np.testing.assert_allclose(greys, 65535 * jcxr.read(path).pixels, atol=1)
    shutil.copy(archive / f"{B}.dcm", path)
    assert f"{path} has changed" in own.client.get(address).text
    path.unlink()
    assert f"{path} cannot be opened" in own.client.get(address).text


@pytest.mark.parametrize(
    "changes",
    [
        {"masks": {"heart": "1 99999"}},
        {"masks": {"../x": "1 1"}},
        {"moved": {"heart": {"left": [1], "right": None}}},
        {"decision": "other"},
        {"decision": "reject", "reason": " "},
    ],
)
def test_a_request_that_makes_no_sense_saves_nothing(changes, predict, reviewer, tmp_path):
    predict()
    assert reviewer().decide(A, **changes).status_code in (400, 422)
    assert not (tmp_path / "out/reviews").exists()


@pytest.mark.parametrize(("name", "advice"), [("films", "Give the --out"), ("results-2", "again")])
def test_other_folders_are_refused(name, advice, tmp_path, jcxr_cli):
    result = jcxr_cli("review", shutil.copytree(STORED / name, tmp_path / name), "--no-browser")
    assert (result.status, advice in result.err) == (2, True)


def test_an_edit_of_a_clavicle_lifts_no_rejection(predict, reviewer, tmp_path):
    predict(model="default")
    reviewer().decide(A, "reject", reason="rotated")
    save(tmp_path / f"out/masks/left_clavicle/{A}.png", box(8, 11, 36, 52, (64, 64)))
    row = predict("--dicom", model="default")[A]
    assert (row["reviewed"], row["status"], row["ctr"]) == ("corrected", "flagged", "")
    assert "flagged" in pydicom.dcmread(tmp_path / f"out/dicom/seg/{A}.dcm").SeriesDescription
