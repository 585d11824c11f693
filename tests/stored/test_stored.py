"""What released versions wrote, from phantoms. Never remake these: add one for each new format.

The figures are those that the version which wrote them gave.
"""

import dataclasses
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import jcxr
from jcxr.io import formats
from jcxr.model_files.reading import read_model
from tests.support import QUICK, box, rows_of, save, summary_of

pytestmark = pytest.mark.usefixtures("on_cpu")

STORED = Path(__file__).parent
DATA = STORED / "dataset-1"
MODEL_FILES = [f"model-{version}.safetensors" for version in (1, 2, 3, 4, "4-bones", 6)]
SMALL = QUICK[:-1]  # Without its --structures.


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
    about = (STORED / f"model-{formats.MODEL_FILE}.safetensors").read_bytes()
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


@pytest.mark.parametrize("name", [*MODEL_FILES, "ensemble-1"])
def test_a_model_predicts_as_it_did(name):
    """`predictions.npz` has what a release of that format, or of 4, found in `with-lesion.png`."""
    result = jcxr.load(STORED / name).predict(jcxr.read(STORED / "with-lesion.png"))
    if "bones" in name:
        found = {"suppressed": result.suppressed}
    else:
        found = {f"masks/{structure}": mask for structure, mask in result.masks.items()}
        found |= {f"heat/{lesion}": heat for lesion, heat in result.heat.items()}
    prefix = f"{Path(name).stem}/"
    with np.load(STORED / "predictions.npz") as stored:
        expected = {k.removeprefix(prefix): stored[k] for k in stored if k.startswith(prefix)}
    assert (found.keys(), result.flags) == (expected.keys(), ())
    for key, array in expected.items():
        np.testing.assert_allclose(np.float32(found[key]), np.float32(array), atol=2e-3)


@pytest.mark.parametrize("name", [*MODEL_FILES, "run-2/model.safetensors"])
def test_a_model_is_exported_in_the_newest_format_and_loses_nothing(name, tmp_path, jcxr_cli):
    new = tmp_path / "new.safetensors"
    assert jcxr_cli("export", STORED / name, new).status == 0
    assert rb"\"format\": %d" % formats.MODEL_FILE in new.read_bytes()
    np.testing.assert_equal(
        *(dataclasses.asdict(read_model(path)) for path in (STORED / name, new))
    )
    old = shutil.copy(STORED / name, tmp_path / "old.safetensors")
    assert jcxr_cli("export", STORED / name, old).status == 0
    assert Path(old).read_bytes() == (STORED / name).read_bytes()


@pytest.mark.parametrize(("name", "step"), [("run-1", 400), ("run-1-tuned", 20)])
def test_an_older_checkpoint_scores_as_the_model_of_a_few_steps_later(name, step):
    ours, later = (
        jcxr.evaluate(STORED / name, DATA, checkpoint=each).rows for each in (step, None)
    )
    assert [row["dice"] for row in ours] == pytest.approx([row["dice"] for row in later], abs=0.02)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("run-1", [0.9560, 0.9105]),
        ("run-2", [0.9572, 0.9125]),
        ("run-2-checkpoint-2", [0.9573, 0.9136]),
    ],
)
def test_a_stopped_run_resumes_with_its_split_and_ends_as_it_did(
    name, expected, tmp_path, jcxr_cli
):
    run, data = (shutil.copytree(STORED / each, tmp_path / each) for each in (name, DATA.name))
    (data / "cases.csv").unlink()
    train = "steps=402", "validation_films=1", "validate_every=400"
    flags = [*SMALL, *(f"--config.train.{x}" for x in train)]
    result = jcxr_cli("train", *flags, "--data", data, "--workdir", run)
    assert (result.status, "Resuming from step 400" in result.err) == (0, True)
    assert dice(run) == pytest.approx(expected, abs=1e-3)


def test_a_stopped_fine_tuning_with_adam_resumes_and_ends_as_it_did(tmp_path, jcxr_cli):
    run = shutil.copytree(STORED / "run-1-tuned", tmp_path / "run")
    flags = ["--config.optimiser.name=adam", "--config.optimiser.learning_rate=0.003"]
    flags += ["--config.train.steps=24", "--config.train.validate_every=20"]
    flags += ["--init", STORED / "model-1.safetensors", "--data", DATA, "--workdir", run]
    result = jcxr_cli("train", *SMALL, *flags)
    assert (result.status, "Resuming from step 20" in result.err) == (0, True)
    last = json.loads((run / "metrics.jsonl").read_text().splitlines()[-1])
    assert last["train/loss"] == pytest.approx(0.640248, abs=1e-4)
    assert dice(run) == pytest.approx([0.9565, 0.9034], abs=1e-3)


def test_a_study_that_trained_is_still_done(tmp_path, jcxr_cli):
    out = shutil.copytree(STORED / "study-1-trained", tmp_path / "out")
    flags = ["--config.train.steps=20", "--init", STORED / "model-1.safetensors"]
    flags += ["--model=unsupervised", "--data", DATA, "--out", out]
    result = jcxr_cli("study", *SMALL, *flags)
    assert (result.status, "Member" in result.err) == (0, False)
    assert "0.9073 [0.8893, 0.9253]" in result.out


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
    assert (b["reviewed"], b["heart_width_px"]) == ("corrected", "40")


@pytest.mark.parametrize(("version", "status"), [(None, 0), (1, 0), (2, 2), ("one", 2)])
def test_a_data_set_needs_no_version_but_a_newer_one_is_refused(
    version, status, tmp_path, jcxr_cli
):
    data = shutil.copytree(DATA, tmp_path / "data", ignore=shutil.ignore_patterns("*.json"))
    if version:
        (data / "jcxr.json").write_text(json.dumps({"format": version}))
    result = jcxr_cli("check", data)
    assert (result.status, "newer jcxr" in result.err) == (status, version == 2)


def test_a_stopped_run_with_a_head_resumes_and_ends_as_it_did(tmp_path, jcxr_cli):
    run, data = (shutil.copytree(STORED / each, tmp_path / each) for each in ("run-3", DATA.name))
    rows = [f"synthetic_{n:04},{'ab'[n % 2]}" for n in range(10)]
    (data / "cases.csv").write_text("\n".join(["id,kind", *rows]))
    train = "steps=402", "validation_films=1", "validate_every=400"
    flags = [*SMALL, "--config.heads=kind", *(f"--config.train.{x}" for x in train)]
    result = jcxr_cli("train", *flags, "--data", data, "--workdir", run)
    assert (result.status, "Resuming from step 400" in result.err) == (0, True)
    assert dice(run) == pytest.approx([0.9486, 0.8377], abs=1e-3)
    for model in (run, STORED / "model-7.safetensors"):
        label = jcxr.load(model).predict(DATA / "images/synthetic_0000.png").labels["kind"]
        assert label.probabilities["a"] == pytest.approx(0.1261, abs=1e-3)


def test_a_review_opens_and_outlasts_another_model(tmp_path, jcxr_cli):
    out = shutil.copytree(STORED / "results-3", tmp_path / "out")
    for path in (out / ".journal.jsonl", *out.rglob("*.csv")):
        path.write_text(path.read_text().replace("/srv/films", str(STORED / "films")))
    assert jcxr_cli("import", "reviewed", out, tmp_path / "data").status == 0
    assert [path.name for path in tmp_path.glob("data/masks/*/*")] == ["a.png"] * 3
    model = STORED / "model-1.safetensors"
    assert jcxr_cli("predict", STORED / "films", "--model", model, "--out", out).status == 0
    a, b = rows_of(out / "results.csv")
    assert (a["reviewed"], a["heart_width_px"], b["reviewed"]) == ("corrected", "25", "rejected")


def test_a_model_keeps_its_interval_and_says_what_was_model_labelled():
    model = jcxr.load(STORED / "model-8.safetensors")
    assert (model.stored.interval_scale, model.model_labelled) == (1.25, ("heart",))
    assert model.predict(STORED / "with-lesion.png").estimate.uncertainty > 0
