"""A small lesion model with every preprocessing step, from training to each way of using it."""

import shutil

import numpy as np
import onnxruntime
import pytest
from PIL import Image

import jcxr
from jcxr.cli import main
from jcxr.data.phantoms.dataset import write_phantoms
from jcxr.inference.context import FilmContext
from jcxr.inference.orientation import Orientation
from jcxr.io.masks import read_mask
from jcxr.model_files.reading import read_model
from jcxr.training.logs import read_log
from tests.support import box, picture, rows_of, save, summary_of

SMALL = {"model.encoder": "plain", "model.width": 4, "model.finest": 2, "data.size": 48}
SMALL |= {"train.batch_size": 4, "optimiser.learning_rate": 0.01, "predict.average_shifts": False}
FLAGS = ["--config=tb_lesions", *(f"--config.{key}={value}" for key, value in SMALL.items())]
SICK = "synthetic_0001"


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Half of each split has a chequered patch, which is quicker to learn than its own lesions."""
    write_phantoms(folder := tmp_path_factory.mktemp("lesions") / "data", 20, size=128)
    for n, path in enumerate(sorted((folder / "images").iterdir())):
        top, left = 34 + n, (30, 82)[n % 4 // 2]
        patch = box(top, top + 16 * ((n + n // 10) % 2), left, left + 16, (128, 128))
        squares = np.uint8(200 * ((np.indices(patch.shape) // 4).sum(0) % 2))
        save(path, np.where(patch, squares, Image.open(path)))
        save(folder / "masks/lesion" / path.name, patch)
    return folder


@pytest.fixture(scope="module")
def trained(data):
    flags = "--config.data.steps=RBC", "--config.train.steps=300", f"--workdir={data.parent}/run"
    assert main(["train", *FLAGS, *flags, f"--data={data}"]) == 0
    return data.parent / "run"


@pytest.fixture(scope="module")
def stopped(data):
    """Its rate is 0, so that no validation beats the first few."""
    flags = ["--config.train.steps=500", "--config.train.validate_every=10", f"--data={data}"]
    flags += ["--config.train.patience=2", "--config.train.prior=0.5"]
    flags += ["--config.optimiser.learning_rate=0", f"--workdir={data.parent}/stopped"]
    assert main(["train", *FLAGS, *flags]) == 0
    return data.parent / "stopped", flags


def test_it_learns_and_reports_the_figures_of_lesions(trained):
    summary = summary_of(trained)
    assert list(summary["structures"]) == ["lesion"]
    assert summary["lesions"]["lesion"]["pooled_dice"]["value"] > 0.6
    assert summary["lesions"]["lesion"]["froc"]
    assert "Pooled Dice" in (trained / "report.html").read_text()


def test_training_stops_early_and_stays_stopped(stopped, jcxr_cli):
    last = read_log(stopped[0])[-1]["step"]
    assert last < 500
    assert "complete already" in jcxr_cli("train", *FLAGS, *stopped[1]).err
    assert read_log(stopped[0])[-1]["step"] == last


def test_predict_gives_shares_and_heat_and_never_clears_a_film_without_lungs(
    trained, data, tmp_path, jcxr_cli
):
    save(tmp_path / "in/smudge.png", picture(0, (128, 128)))
    save(tmp_path / "in/blank.png", np.zeros((64, 64), np.uint8))
    shutil.copy(data / f"images/{SICK}.png", tmp_path / "in")
    model, out = tmp_path / "m.safetensors", tmp_path / "out"
    assert jcxr_cli("export", trained, model).status == 0
    assert jcxr_cli("predict", tmp_path / "in", "--model", model, "--out", out).status == 0
    rows = {row["id"]: row for row in rows_of(out / "results.csv")}
    for name in ("smudge", "blank"):
        assert (rows[name]["status"], rows[name]["lesion_right_lung"]) == ("flagged", "")
        assert rows[name]["lesion_found"] != "no"
        path = out / f"masks/lesion/{name}.png"
        assert not path.exists() or read_mask(path).any()
    assert (rows[SICK]["status"], rows[SICK]["lesion_found"]) == ("ok", "yes")
    mask = read_mask(out / f"masks/lesion/{SICK}.png")
    heat = np.asarray(Image.open(out / f"heat/lesion/{SICK}.png"))
    assert ((heat > 127) != mask).sum() < 3
    lungs = jcxr.load().predict(jcxr.read(data / f"images/{SICK}.png")).masks
    for side in ("left_lung", "right_lung"):
        share = (mask & lungs[side]).sum() / lungs[side].sum()
        assert float(rows[SICK][f"lesion_{side}"]) == pytest.approx(share, abs=0.005)


def test_score_agrees_with_evaluate(trained, data, tmp_path, jcxr_cli):
    assert jcxr_cli("predict", data / "images", "--model", trained, "--out", tmp_path).status == 0
    assert jcxr_cli("score", tmp_path, data, "--split=test", "--out", tmp_path / "s").status == 0
    ours, theirs = (summary_of(folder)["lesions"]["lesion"] for folder in (tmp_path / "s", trained))
    assert (ours["pooled_dice"], len(ours["froc"])) == (theirs["pooled_dice"], len(theirs["froc"]))


def test_an_ensemble_is_fitted_compared_and_exported(trained, stopped, data, tmp_path, jcxr_cli):
    shutil.copy(trained / "model.safetensors", twin := tmp_path / "twin.safetensors")
    out, members = tmp_path / "both", (trained, stopped[0], twin)
    result = jcxr_cli("ensemble", *members, "--data", data, "--method=logistic", "--out", out)
    assert result.status == 0
    rows = {(row["kind"], row["name"]): row for row in rows_of(out / "comparison.csv")}
    dice = {key: float(row["pooled_dice"]) for key, row in rows.items()}
    own = summary_of(trained)["lesions"]["lesion"]["pooled_dice"]["value"]
    assert (len(rows), dice["member", str(trained)]) == (3 + 5 + 3, pytest.approx(own, abs=1e-5))
    assert dice["method", "or"] < 0.5 * own < dice["method", "logistic"]
    file = tmp_path / "e.safetensors"
    assert jcxr_cli("export", out, file).status == 0
    assert len({id(member.lung_model) for member in read_model(file).members}) == 1
    assert (
        jcxr_cli("evaluate", "--model", file, "--data", data, "--out", tmp_path / "e").status == 0
    )
    assert summary_of(tmp_path / "e")["lesions"] == summary_of(out)["lesions"]
    assert "different ways" in jcxr_cli("export", out, tmp_path / "e.onnx").err
    assert "is an ensemble" in jcxr_cli("train", *FLAGS, "--init", out).err


def test_members_that_see_alike_export_to_onnx(trained, data, tmp_path, jcxr_cli):
    shutil.copy(trained / "model.safetensors", twin := tmp_path / "twin.safetensors")
    assert jcxr_cli("ensemble", trained, twin, "--out", tmp_path / "e").status == 0
    assert jcxr_cli("export", tmp_path / "e", tmp_path / "e.onnx").status == 0
    member = jcxr.load(trained).compiled().segmenter
    context = FilmContext(jcxr.read(data / f"images/{SICK}.png"))
    session = onnxruntime.InferenceSession(tmp_path / "e.onnx")
    theirs = session.run(None, {"image": member.preprocess(context).image[None, None]})[0][0]
    np.testing.assert_allclose(
        theirs, member.segment(context, Orientation()).probabilities, atol=1e-3
    )


def test_a_study_pairs_the_figures_of_lesions(trained, stopped, data, tmp_path, jcxr_cli):
    result = jcxr_cli("study", "--model", trained, stopped[0], "--data", data, "--out", tmp_path)
    assert "Pooled Dice" in result.out
    rows = [row for row in rows_of(tmp_path / "table.csv") if row["metric"] == "pooled_dice"]
    first, second = (float(row["mean"]) for row in rows)
    own = summary_of(trained)["lesions"]["lesion"]["pooled_dice"]["value"]
    assert (first, float(rows[1]["difference"])) == pytest.approx((own, second - first), abs=1e-5)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (
            "ensemble {0} default",
            "default finds left_lung, right_lung, heart, left_clavicle, right_clavicle, "
            "lungs_with_heart, but {0} finds lesion",
        ),
        ("ensemble {0}", "from 2 to 32"),
        ("ensemble {0} {0}", "given twice"),
        ("ensemble {0} bones", "suppresses bones"),
        ("ensemble {0} {0}/model.safetensors --method=dense", "Give --data"),
        ("train --config=tb_lesions:small --config.lung_model={0}", "not both lungs"),
        ("train --config=compact --config.data.steps=RB --config.bone_model={0}", "makes masks"),
        ("train --config=compact --config.data.steps=CR", "cannot be 'CR'"),
    ],
)
def test_wrong_calls(words, message, trained, tmp_path, jcxr_cli):
    place = "--out" if words.startswith("ensemble") else "--workdir"
    result = jcxr_cli(*words.format(trained).split(), place, tmp_path / "new")
    assert (result.status, (tmp_path / "new").exists()) == (2, False)
    assert message.format(trained) in result.err
