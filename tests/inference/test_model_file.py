import json
import pickle
from pathlib import Path

import pytest
import safetensors.numpy

import jcxr
from jcxr.inference.chain import Scene
from jcxr.inference.segmenter import Pose


def test_an_exported_file_predicts_as_its_run_does(run, phantoms, tmp_path, jcxr_cli):
    file = tmp_path / "model.safetensors"
    assert jcxr_cli("export", run, file).status == 0
    film = jcxr.read(phantoms / "images" / "synthetic_0001.png")
    ours, theirs = (jcxr.load(model).infer(Scene(film), Pose()) for model in (file, run))
    assert (ours == theirs).all()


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


def test_a_model_that_needs_nothing_newer_is_written_in_format_1(run, tmp_path, jcxr_cli):
    def description(model):
        path = tmp_path / f"{Path(model).name}.safetensors"
        assert jcxr_cli("export", model, path).status == 0
        with safetensors.safe_open(path, "numpy") as file:
            return json.loads(file.metadata()["jcxr"])

    about = description(run)
    assert (about["format"], about["preprocessing"]) == (1, {"size": 32, "clip_percent": 0.5})
    assert about["inference"] == {"average_shifts": True, "remove_specks": True}
    assert description("default")["format"] == 2
