"""What released versions wrote, from phantoms. Never remake these: add one for each new format.

The figures are those that the version which wrote them gave.
"""

import json
import shutil
from pathlib import Path

import pytest

from jcxr.inference.model_file import read_model, to_bytes
from jcxr.io import formats
from tests.support import box, rows_of, save, summary_of

STORED = Path(__file__).parent
DATA = STORED / "dataset-1"


def dice(folder):
    return [summary_of(folder)["structures"][name]["dice"]["mean"] for name in ("lungs", "heart")]


def test_every_present_format_has_a_sample():
    for name, kind in (
        ("dataset", formats.DATASET),
        ("run", formats.RUN),
        ("ensemble", formats.ENSEMBLE),
        ("study", formats.STUDY),
        ("results", formats.RESULTS),
    ):
        assert kind.read(STORED / f"{name}-{kind.version}")["format"] == kind.version
    about = (STORED / "run-2/model.safetensors").read_bytes()
    assert rb"\"format\": %d" % formats.MODEL_FILE in about


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ("model-1.safetensors", [0.9538, 0.9224]),
        ("run-1", [0.9538, 0.9224]),
        ("ensemble-1", [0.9487, 0.905]),
        ("run-2", [0.9542, 0.9218]),
        ("ensemble-2", [0.9542, 0.9221]),
    ],
)
def test_a_model_scores_as_it_did(model, expected, tmp_path, jcxr_cli):
    words = "--model", STORED / model, "--data", DATA, "--split=all", "--out", tmp_path
    assert jcxr_cli("evaluate", *words).status == 0
    assert dice(tmp_path) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("name", ["run-1", "ensemble-1", "run-2", "ensemble-2"])
def test_a_model_keeps_its_bytes_and_so_its_digest(name):
    assert to_bytes(read_model(STORED / name)) == (STORED / name / "model.safetensors").read_bytes()


@pytest.mark.parametrize(
    ("name", "expected"), [("run-1", [0.9560, 0.9105]), ("run-2", [0.9572, 0.9125])]
)
def test_a_stopped_run_resumes_with_its_split_and_ends_as_it_did(
    name, expected, tmp_path, jcxr_cli
):
    run, data = (shutil.copytree(STORED / each, tmp_path / each) for each in (name, DATA.name))
    (data / "cases.csv").unlink()
    model = "width=8", "levels=2", "blocks=1", "fold=2"
    train = "steps=402", "validation_films=1", "validate_every=400", "batch_size=2"
    flags = [*(f"--config.model.{x}" for x in model), *(f"--config.train.{x}" for x in train)]
    flags += ["--config=compact:quick", "--config.data.size=32"]
    result = jcxr_cli("train", *flags, "--data", data, "--workdir", run)
    assert (result.status, "Resuming from step 400" in result.err) == (0, True)
    assert dice(run) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("name", ["study-1", "study-2"])
def test_a_study_is_still_done(name, tmp_path, jcxr_cli, monkeypatch):
    out = shutil.copytree(STORED / name, tmp_path / "out")
    monkeypatch.chdir(STORED)
    result = jcxr_cli("study", "--model=model-1.safetensors", "--data", DATA, "--out", out)
    assert (result.status, "Member 0" in result.err) == (0, False)
    assert "0.9105 [0.8947, 0.9264]" in result.out


@pytest.mark.parametrize("name", ["results-1", "results-2"])
def test_results_resume_and_lose_nothing(name, tmp_path, jcxr_cli):
    out = shutil.copytree(STORED / name, tmp_path / "out")
    for path in (out / ".journal.jsonl", *out.rglob("*.csv")):
        path.write_text(path.read_text().replace("/srv/films", str(STORED / "films")))
    header, first, second = (out / "results.csv").read_text().splitlines()
    (out / "results.csv").write_text(f"{header},note\n{first},seen\n{second},\nc,mine\n")
    edited = save(out / "masks/heart/b.png", 255 * box(30, 50, 20, 60, (72, 72)).astype("uint8"))
    before = {path: path.read_bytes() for path in (edited, out / "masks/heart/a.png")}

    model = STORED / "ensemble-1"
    assert jcxr_cli("predict", STORED / "films", "--model", model, "--out", out).status == 0
    assert [path.read_bytes() == content for path, content in before.items()] == [True, False]
    a, b, c = rows_of(out / "results.csv")
    assert (a["note"], "Kept" in a["message"], c["status"]) == ("seen", False, "mine")
    assert (b["ctr"], "Kept masks/heart/b.png" in b["message"]) == ("", True)


@pytest.mark.parametrize(("version", "status"), [(None, 0), (1, 0), (2, 2), ("one", 2)])
def test_a_data_set_needs_no_version_but_a_newer_one_is_refused(
    version, status, tmp_path, jcxr_cli
):
    data = shutil.copytree(DATA, tmp_path / "data", ignore=shutil.ignore_patterns("*.json"))
    if version:
        (data / "jcxr.json").write_text(json.dumps({"format": version}))
    result = jcxr_cli("check", data)
    assert (result.status, "newer jcxr" in result.err) == (status, version == 2)
