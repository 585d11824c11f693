import json
import pickle

import numpy as np
import pytest
import safetensors.numpy

import jcxr


def test_an_exported_file_predicts_as_its_run_does(run, phantoms, tmp_path, jcxr_cli):
    file = tmp_path / "model.safetensors"
    assert jcxr_cli("export", run, file).status == 0
    film = jcxr.read(phantoms / "images" / "synthetic_0001.png")
    ours, theirs = (jcxr.load(model).predict(film).probabilities for model in (file, run))
    np.testing.assert_equal(ours, theirs)


def test_export_overwrites_nothing(run, tmp_path, jcxr_cli):
    file = tmp_path / "model.safetensors"
    file.write_text("mine")
    assert jcxr_cli("export", run, file).status == 2
    assert file.read_text() == "mine"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 99}, "newer jcxr"),
        ({"network": "os"}, "no network 'os'"),
        ({"options": {"width": 5}}, "do not fit"),
        ({"options": {"depth": 5}}, "damaged"),
        ({"structures": ["a", "b", "../c"]}, "is a path"),
        ({"preprocessing": {"size": 10**6}}, "out of range"),
        ({"preprocessing": {"size": 32, "steps": "R"}}, "lacks its lung model"),
        ({"preprocessing": {"size": 1}}, "out of range"),
        ({"preprocessing": {"size": 32, "clip_percent": 80}}, "out of range"),
        ({"options": {"width": 0}}, "damaged"),
        ({"lesions": ["liver"]}, "no structure"),
        ({"activation": "image"}, "do not suit"),
        ({"lung_model": 0}, "damaged"),
        ({"members": [], "method": "mean"}, "damaged"),
    ],
)
def test_a_description_that_is_not_true_is_refused(change, message, run, tmp_path):
    with safetensors.safe_open(run / "model.safetensors", "numpy") as file:
        about = json.loads(file.metadata()["jcxr"]) | change
    tensors = safetensors.numpy.load_file(run / "model.safetensors")
    safetensors.numpy.save_file(tensors, tmp_path / "m", {"jcxr": json.dumps(about)})
    with pytest.raises(jcxr.InputError, match=message):
        jcxr.load(tmp_path / "m")


def test_other_files_are_refused(run, tmp_path):
    for content in (b"", pickle.dumps({}), (run / "model.safetensors").read_bytes()[:-10]):
        (tmp_path / "m").write_bytes(content)
        with pytest.raises(jcxr.InputError, match="not a jcxr model"):
            jcxr.load(tmp_path / "m")


def test_weights_that_are_nan_and_an_endless_description_are_refused(run, tmp_path):
    with safetensors.safe_open(run / "model.safetensors", "numpy") as file:
        about = file.metadata()
    tensors = safetensors.numpy.load_file(run / "model.safetensors")
    spoiled = tensors | {max(tensors): tensors[max(tensors)] * np.nan}
    for content in ((spoiled, about), (tensors, {"jcxr": "[" * 200_000})):
        (tmp_path / "m").write_bytes(safetensors.numpy.save(*content))
        with pytest.raises(jcxr.InputError, match="damaged"):
            jcxr.load(tmp_path / "m")
