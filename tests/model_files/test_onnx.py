import dataclasses
import json

import jax
import numpy as np
import onnx
import onnxruntime
import pytest
from PIL import Image

import jcxr
from jcxr.inference.context import FilmContext
from jcxr.inference.orientation import Orientation
from jcxr.model_files.onnx import export
from jcxr.model_files.reading import read_model
from jcxr.model_files.writing import to_bytes


def follow_the_instructions(path, films):
    """Uses nothing of jcxr."""
    session = onnxruntime.InferenceSession(path)
    about = json.loads(session.get_modelmeta().custom_metadata_map["jcxr"])
    size, percent = (about["preprocessing"][key] for key in ("size", "clip_percent"))
    images = []
    for film in films:
        small = np.asarray(Image.fromarray(film).resize((size, size), Image.Resampling.BILINEAR))
        low, high = np.percentile(small, [percent, 100 - percent])
        images.append(np.clip((small - low) / (high - low), 0, 1)[None])
    return about["structures"], session.run(["probabilities"], {"image": np.float32(images)})[0]


@pytest.mark.parametrize("kind", ["default", "run", "softmax"])
def test_onnxruntime_gives_the_same_probabilities(kind, run, phantoms, tmp_path, jcxr_cli):
    source = "default" if kind == "default" else run
    if kind == "softmax":
        model = read_model(run)
        network = dataclasses.replace(model.network, activation="softmax")
        model = dataclasses.replace(
            model, network=network, variables=network.initial_variables(0, 32)
        )
        (source := tmp_path / "m").write_bytes(to_bytes(model))
    for _ in range(2):  # The same bytes again overwrite nothing.
        assert jcxr_cli("export", source, tmp_path / "m.onnx").status == 0
    onnx.checker.check_model(tmp_path / "m.onnx", full_check=True)
    films = [jcxr.read(path).pixels for path in sorted((phantoms / "images").iterdir())[:3]]
    names, theirs = follow_the_instructions(tmp_path / "m.onnx", films)
    segmenter = jcxr.load(source).compiled().segmenter
    contexts = [FilmContext(jcxr.Film(film)) for film in films]
    ours = [segmenter.segment(context, Orientation()).probabilities for context in contexts]
    assert tuple(names) == segmenter.structures.names
    assert np.quantile(np.abs(theirs - ours), 0.999) < 1e-3
    assert np.abs(theirs - ours).mean() < 1e-5


@pytest.mark.parametrize(
    ("last_step", "message"),
    [
        (lambda x: jax.lax.cumsum(x, 2), "the operation cumsum"),
        (lambda x: x / len(x), "does not give"),
    ],
)
def test_what_onnx_cannot_hold_is_refused(last_step, message, run, tmp_path, jcxr_cli, monkeypatch):
    forward = export.forward
    monkeypatch.setattr(export, "forward", lambda *args: (last_step(forward(*args).maps), {}))
    result = jcxr_cli("export", run, tmp_path / "m.onnx")
    assert (result.status, list(tmp_path.iterdir())) == (2, [])
    assert message in result.err
