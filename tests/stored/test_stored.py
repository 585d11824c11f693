"""What released versions wrote, from phantoms. Never remake these: add one for each new format.

The figures are those that the version which wrote them gave.
"""

import json
import shutil
from pathlib import Path

import pytest

from jcxr.io import formats
from tests.support import summary_of

STORED = Path(__file__).parent
DATA = STORED / "dataset-1"


def dice(folder):
    return [summary_of(folder)["structures"][name]["dice"]["mean"] for name in ("lungs", "heart")]


def test_every_present_format_has_a_sample():
    for name, kind in (
        ("dataset", formats.DATASET),
        ("run", formats.RUN),
        ("ensemble", formats.ENSEMBLE),
    ):
        assert kind.read(STORED / f"{name}-{kind.version}")["format"] == kind.version
    about = (STORED / "ensemble-1/model.safetensors").read_bytes()
    assert rb"\"format\": %d" % formats.MODEL_FILE in about


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ("model-1.safetensors", [0.9538, 0.9224]),
        ("run-1", [0.9538, 0.9224]),
        ("ensemble-1", [0.9487, 0.905]),
    ],
)
def test_a_model_scores_as_it_did(model, expected, tmp_path, jcxr_cli):
    words = "--model", STORED / model, "--data", DATA, "--split=all", "--out", tmp_path
    assert jcxr_cli("evaluate", *words).status == 0
    assert dice(tmp_path) == pytest.approx(expected, abs=1e-3)


def test_a_stopped_run_resumes_and_ends_as_it_did(tmp_path, jcxr_cli):
    run = shutil.copytree(STORED / "run-1", tmp_path / "run")
    model = "width=8", "levels=2", "blocks=1", "fold=2"
    train = "steps=402", "validation_films=1", "validate_every=400", "batch_size=2"
    flags = [*(f"--config.model.{x}" for x in model), *(f"--config.train.{x}" for x in train)]
    flags += ["--config=compact:quick", "--config.data.size=32"]
    result = jcxr_cli("train", *flags, "--data", DATA, "--workdir", run)
    assert (result.status, "Resuming from step 400" in result.err) == (0, True)
    assert dice(run) == pytest.approx([0.9560, 0.9105], abs=1e-3)


@pytest.mark.parametrize(("version", "status"), [(None, 0), (1, 0), (2, 2), ("one", 2)])
def test_a_data_set_needs_no_version_but_a_newer_one_is_refused(
    version, status, tmp_path, jcxr_cli
):
    data = shutil.copytree(DATA, tmp_path / "data", ignore=shutil.ignore_patterns("*.json"))
    if version:
        (data / "jcxr.json").write_text(json.dumps({"format": version}))
    result = jcxr_cli("check", data)
    assert (result.status, "newer jcxr" in result.err) == (status, version == 2)
