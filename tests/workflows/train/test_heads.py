"""Tests film-level heads from training to prediction, evaluation, ensembles and ONNX."""

import shutil

import numpy as np
import onnxruntime
import pytest
from PIL import Image

import jcxr
from jcxr.cli import main
from jcxr.data.phantoms.radiograph import make_phantom
from jcxr.inference.context import FilmContext
from tests.support import QUICK, rows_of, save, save_masks, summary_of

pytestmark = pytest.mark.usefixtures("on_cpu")

TRAIN = ["train", *QUICK, "--config.heads=view,findings", "--config.train.head_weight=1"]
TRAIN += ["--config.train.steps=400", "--config.train.batch_size=4"]
TRAIN += ["--config.train.validation_films=9", "--config.train.validate_every=400"]
TRAIN += ["--config.predict.average_shifts=true", "--config.augment.decoys=0.02"]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Returns 40 phantoms, of which a third have masks. The AP ones are striped."""
    folder = tmp_path_factory.mktemp("labelled")
    rows = ["id,split,view,findings"]
    for n in range(40):
        phantom = make_phantom(n, size=32)
        stripes = 0.3 * (n % 2) * (np.arange(32) // 2 % 2)[:, None]
        save(folder / "images" / f"{n}.png", np.uint8(255 * (0.7 * phantom.image + stripes)))
        if n % 3 == 0:
            save_masks(
                folder, n, {k: phantom.masks[k] for k in ("left_lung", "right_lung", "heart")}
            )
        split = "test" if n >= 30 else "val" if n >= 26 else "train"
        view = "" if n % 5 == 0 else ("PA", "AP")[n % 2]
        rows.append(f"{n},{split},{view},{('none', 'lines|tubes')[n % 2]}")
    (folder / "cases.csv").write_text("\n".join(rows))
    return folder


@pytest.fixture(scope="module")
def headed(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs") / "headed"
    assert main([*TRAIN, f"--data={data}", f"--workdir={folder}"]) == 0
    return folder


def test_a_run_learns_its_heads_and_scores_the_films_that_have_a_value(headed):
    summary = summary_of(headed)
    view, findings = summary["labels"]["view"], summary["labels"]["findings"]
    assert (view["n"], findings["n"], summary["structures"]["heart"]["dice"]["n"]) == (8, 10, 4)
    assert view["accuracy"]["value"] == view["auc"]["value"] == findings["auc"]["value"] == 1
    assert len(rows_of(headed / "film_labels.csv")) == 8 * 2 + 10 * 3
    assert "val/accuracy/view" in (headed / "metrics.jsonl").read_text()
    assert "<td>tubes</td>" in (headed / "report.html").read_text()


def test_predict_reports_each_heads_value_and_probabilities(headed, data, jcxr_cli, tmp_path):
    film = data / "images" / "31.png"
    result = jcxr_cli("predict", film, "--model", headed, "--out", tmp_path)
    assert "Predicted view: AP. Predicted findings: lines|tubes." in result.out
    (row,) = rows_of(tmp_path / "results.csv")
    model = jcxr.load(headed)
    label = model.predict(film).labels["view"]
    assert model.labels == {"view": ("AP", "PA"), "findings": ("lines", "none", "tubes")}
    assert row["predicted_view"] == label.value == "AP"
    assert float(row["predicted_view_AP"]) == pytest.approx(label.probabilities["AP"], abs=1e-6)
    assert sum(label.probabilities.values()) == pytest.approx(1)
    assert model.predict(Image.new("L", (32, 32))).labels == {}


def test_evaluate_needs_no_masks_to_score_heads(headed, data, jcxr_cli, tmp_path):
    folder = shutil.copytree(data, tmp_path / "data", ignore=shutil.ignore_patterns("masks"))
    result = jcxr_cli("evaluate", "--model", headed, "--data", folder, "--out", tmp_path / "out")
    assert result.status == 0 and "accuracy" in result.out
    assert summary_of(tmp_path / "out")["labels"] == summary_of(headed)["labels"]


def test_an_ensemble_and_its_onnx_file_have_the_heads(headed, data, jcxr_cli, tmp_path):
    twin = shutil.copy(headed / "model.safetensors", tmp_path / "twin.safetensors")
    ensemble = tmp_path / "ensemble"
    assert jcxr_cli("ensemble", headed, twin, "--method=mean", "--out", ensemble).status == 0
    assert jcxr_cli("export", ensemble, tmp_path / "a.onnx").status == 0
    film, model = jcxr.read(data / "images" / "30.png"), jcxr.load(headed)
    expected = model.predict(film).labels["findings"].scores
    np.testing.assert_allclose(
        jcxr.load(ensemble).predict(film).labels["findings"].scores, expected
    )
    image = model.compiled().preprocessor(FilmContext(film)).image
    session = onnxruntime.InferenceSession(tmp_path / "a.onnx")
    (found,) = session.run(["label_findings"], {"image": np.stack([image[None]] * 3)})
    np.testing.assert_allclose(found, [expected] * 3, atol=1e-4)


def test_a_run_refuses_a_changed_label(headed, data, jcxr_cli, tmp_path):
    folder, run = shutil.copytree(data, tmp_path / "d"), shutil.copytree(headed, tmp_path / "r")
    table = (folder / "cases.csv").read_text()
    (folder / "cases.csv").write_text(table.replace("\n1,train,AP", "\n1,train,PA"))
    result = jcxr_cli(*TRAIN, "--data", folder, "--workdir", run)
    assert result.status and "the masks or labels of 1 changed" in result.err
