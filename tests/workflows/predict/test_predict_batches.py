import os
import re
import shutil
from urllib.parse import unquote_to_bytes

import pytest
from PIL import Image

from jcxr.reporting import report
from jcxr.workflows.predict import film_processor
from tests.support import picture, rows_of, save


@pytest.fixture
def films(phantoms, tmp_path):
    return shutil.copytree(phantoms / "images", tmp_path / "films")


@pytest.fixture
def reads(monkeypatch):
    """The names of the files that are read. One that is in `raises` raises that instead."""
    names, read = type("Reads", (list,), {"raises": {}})(), film_processor.read

    def watched(path):
        names.append(name := os.path.basename(path))
        if name in names.raises:
            raise names.raises.pop(name)
        return read(path)

    monkeypatch.setattr(film_processor, "read", watched)
    return names


def test_an_interrupted_batch_goes_on_and_ends_as_an_unbroken_one(
    run, films, reads, tmp_path, jcxr_cli
):
    def call(name, *flags):
        reads.clear()
        return jcxr_cli("predict", films, "--model", run, "--out", tmp_path / name, *flags).status

    assert call("whole") == 0
    reads.raises["synthetic_0012.png"] = KeyboardInterrupt()
    assert call("broken") == 130
    assert sum(bool(row["status"]) for row in rows_of(tmp_path / "broken/results.csv")) == 12
    with (tmp_path / "broken/.journal.jsonl").open("a") as journal:
        journal.write('["cut sho')
    (tmp_path / "broken/masks/heart/synthetic_0003.png").unlink()
    assert call("broken") == 0
    assert sorted(reads) == [f"synthetic_{index:04}.png" for index in (3, *range(12, 20))]
    for path in {*(tmp_path / "whole").rglob("[!.]*.*")} - {*tmp_path.glob("whole/.jcxr/*")}:
        assert (
            path.read_bytes()
            == (tmp_path / "broken" / path.relative_to(tmp_path / "whole")).read_bytes()
        )

    shutil.copy(films / "synthetic_0001.png", films / "synthetic_0002.png")
    shutil.copy(films / "synthetic_0001.png", films / "new.png")
    assert (call("broken"), sorted(reads)) == (0, ["new.png", "synthetic_0002.png"])
    assert (call("broken", "--no-pictures"), len(reads)) == (0, 21)


def test_nothing_in_a_folder_stops_the_rest(run, films, reads, tmp_path, jcxr_cli):
    (films / "empty.dcm").touch()
    os.mkfifo(films / "pipe")
    (films / "dangling.png").symlink_to("nowhere")
    (films / "loop").symlink_to("loop")
    (films / "cut.png").write_bytes((films / "synthetic_0000.png").read_bytes()[:300])
    (films / "short.IMG").write_bytes(bytes(1000))
    shutil.copy(films / "synthetic_0000.png", films / ("n" * 254))
    shutil.copy(films / "synthetic_0000.png", films / os.fsdecode(b"caf\xe9 .png"))
    save(films / "dot.png", picture(0)[:1, :2])
    causes = {
        "cut": "truncated",
        "dangling": "No such file",
        "empty": "is empty",
        "loop": "symbolic links",
        "n" * 254: "too long",
        "pipe": "not a regular file",
        "short": "JSRT's have",
        "synthetic_0005": "MemoryError",
    }
    reads.raises["synthetic_0005.png"] = MemoryError()
    for _ in range(2):
        assert jcxr_cli("predict", films, "--model", run, "--out", tmp_path / "out").status == 1
        rows = rows_of(tmp_path / "out/results.csv")
        failed = {row["id"]: row["message"] for row in rows if row["status"] == "failed"}
        assert (len(rows), list(failed)) == (29, list(causes))
        assert all(cause in failed[name] for name, cause in causes.items())
        causes.pop("synthetic_0005", None)  # A failed film is tried again.


def test_views_come_from_a_data_sets_table_or_else_from_the_flag(phantoms, tmp_path, jcxr_cli):
    for name in "ab":
        save(tmp_path / f"set/images/{name}.png", picture(0))
    (tmp_path / "set/cases.csv").write_text("id;View\na;ap supine\nb;\n")
    jcxr_cli("predict", tmp_path / "set/images", "--out", tmp_path / "out", "--view", "pa")
    assert [row["view"] for row in rows_of(tmp_path / "out/results.csv")] == ["AP", "PA"]


def test_the_report_of_a_large_batch_is_small_and_shows_each_status():
    rows = [{"id": f"f{i}", "status": "flagged", "message": "", "view": ""} for i in range(5000)]
    rows += [{**rows[0], "id": f"o{i}", "status": "ok", "ctr": 0.3 + i / 2e4} for i in range(5000)]
    page = report.prediction_page(rows, {}, ["heart"], caveat="")
    assert len(page) < 400_000
    assert ">o4999<" in page
    assert ">o0<" not in page
    assert "<td>0.50 to 0.55</td><td>999</td>" in page


def test_overlays_are_linked_from_the_table_and_enlarged_hearts_are_counted(
    run, films, tmp_path, jcxr_cli
):
    (films / "synthetic_0000.png").rename(films / os.fsdecode(b'a "b"#\xe9.png'))
    result = jcxr_cli("predict", films, "--model", run, "--out", tmp_path / "out", "--overlays")
    links = re.findall(r'href="(overlays/[^"]*)"', (tmp_path / "out/report.html").read_text())
    files = {tmp_path / "out" / os.fsdecode(unquote_to_bytes(link)) for link in links}
    assert files == set((tmp_path / "out/overlays").iterdir())
    assert [Image.open(file).size for file in files] == [(448, 448)] * 20
    ratios = [float(row["ctr"]) for row in rows_of(tmp_path / "out/results.csv") if row["ctr"]]
    assert f"above 0.50 on {sum(x > 0.5 for x in ratios)} of {len(ratios)} " in result.out
