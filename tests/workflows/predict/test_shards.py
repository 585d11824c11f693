import shutil

import pytest

from jcxr.reporting import report
from jcxr.workflows.predict import publishing
from tests.support import rows_of


@pytest.fixture
def call(run, phantoms, tmp_path, jcxr_cli, monkeypatch):
    monkeypatch.setitem(report._MAX_PICTURES, "ok", 3)
    monkeypatch.setitem(report._MAX_PICTURES, "flagged", 3)
    films = shutil.copytree(phantoms / "images", tmp_path / "the films")
    (films / "empty.dcm").touch()
    return lambda out, *flags: jcxr_cli(
        "predict", films, "--model", run, "--out", tmp_path / out, *flags
    )


def outputs(folder):
    paths = [
        path for path in folder.rglob("[!.]*.*") if path.parent.name not in ("shards", ".jcxr")
    ]
    return {path.relative_to(folder): path.read_bytes() for path in paths}


def test_shards_end_with_the_very_files_of_one_batch(call, tmp_path, jcxr_cli):
    call("whole")
    first = call("parts", "--shard=2/3")
    assert "1 of 3 shards are done" in first.out
    assert 0 < len(list((tmp_path / "parts/masks/heart").iterdir())) < 20
    early = jcxr_cli("merge", tmp_path / "parts")
    assert (early.status, "model: 0,1. Run them again" in early.err) == (1, True)
    assert not (tmp_path / "parts/report.html").exists()
    rest = [call("parts", f"--shard={index}/3") for index in (0, 1)]
    assert sorted(each.status for each in (first, *rest)) == [0, 0, 1]  # One has the empty file.
    assert outputs(tmp_path / "parts") == outputs(tmp_path / "whole")
    assert "20 of 21 films are done already" in call("parts").err
    assert outputs(tmp_path / "parts") == outputs(tmp_path / "whole")


def test_shards_on_disks_of_their_own_merge_once_copied_together(call, tmp_path, jcxr_cli):
    call("whole")
    for index in range(2):
        call(f"disk {index}", f"--shard={index}/2")
        shutil.copytree(tmp_path / f"disk {index}", tmp_path / "both", dirs_exist_ok=True)
    merged = jcxr_cli("merge", tmp_path / "both")
    assert (merged.status, "empty.dcm" in merged.err) == (1, True)
    assert outputs(tmp_path / "both") == outputs(tmp_path / "whole")


def test_shards_of_other_flags_or_films_are_never_merged(call, tmp_path, jcxr_cli):
    call("out", "--shard=0/2")
    assert "1 of 2 shards" in call("out", "--shard=1/2", "--view=AP").out
    assert "done already" not in call("out", "--shard=0/2").err
    shutil.copy(tmp_path / "the films/synthetic_0000.png", tmp_path / "the films/new.png")
    assert "1 of 2 shards" in call("out", "--shard=1/2").out
    last = call("out", "--shard=0/2")
    assert ("done already" in last.err, "All shards" in last.out) == (True, True)
    rows = rows_of(tmp_path / "out/results.csv")
    assert (len(rows), {row["view"] for row in rows}) == (22, {""})


def test_there_may_be_more_shards_than_films(phantoms, run, tmp_path, jcxr_cli):
    film = phantoms / "images/synthetic_0000.png"
    for index in range(3):
        words = "predict", film, "--model", run, "--out", tmp_path, f"--shard={index}/3"
        assert jcxr_cli(*words).status == 0
    assert [bool(row["status"]) for row in rows_of(tmp_path / "results.csv")] == [True]


@pytest.mark.parametrize("text", ["3/3", "1", "-1/2", "0/0", "a/b", "0/99999"])
def test_a_wrong_shard_is_a_wrong_call(text, call):
    result = call("out", f"--shard={text}")
    assert (result.status, "is not I/N" in result.err) == (2, True)


def test_the_films_of_highest_ratio_are_pictured(monkeypatch, tmp_path):
    monkeypatch.setitem(report._MAX_PICTURES, "ok", 2)
    pictures = publishing.ReportPictures(tmp_path, ["heart"])
    for name, ctr in zip("abcd", (0.6, 0.4, 0.7, 0.5), strict=True):
        row = {"id": name, "status": "ok", "ctr": ctr}
        assert pictures.wants(row) == (name != "d")
        pictures.offer(row, name.upper())
    assert pictures.by_id() == {"c": "C", "a": "A"}
