import numpy as np
import pytest
import safetensors.numpy
from scipy import ndimage

import jcxr
from jcxr.data.folder import load_datasets
from jcxr.imaging.preprocessing import Preprocessing
from jcxr.methods import shape_model
from jcxr.model_files.reading import read_model
from jcxr.model_files.writing import to_bytes
from tests.support import QUICK, make_dataset, save, save_masks


def egg(seed, size=512):
    """A noisy film of a bright ellipse, and its mask."""
    rng, (y, x) = np.random.default_rng(seed), (np.indices((size, size)) + 0.5) / size
    down, right, tall, wide = rng.uniform((0.45, 0.45, 0.15, 0.25), (0.55, 0.55, 0.2, 0.33))
    mask = np.hypot((y - down) / tall, (x - right) / wide) < 1
    smooth = ndimage.gaussian_filter(np.float32(mask), size / 512)
    return np.float32(0.3 + 0.4 * smooth + rng.normal(0, 0.02, mask.shape)), mask


@pytest.fixture(scope="module")
def learned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("eggs")
    for seed in range(14):
        film, mask = egg(seed)
        spots = np.zeros_like(mask)
        spots[:9, : 18 * (1 + seed % 3)] = np.arange(18 * (1 + seed % 3)) % 18 < 9
        save(folder / "images" / f"{seed}.png", np.uint8(255 * film))
        save_masks(folder, seed, {"heart": mask, "lesion": spots})
    return shape_model.learn_shapes(
        load_datasets([folder]), ["heart", "lesion"], Preprocessing(128)
    )


def test_only_structures_of_one_form_are_learned(learned):
    assert list(learned) == ["heart"]
    assert len(learned["heart"][0].profiles) == 2  # 256 and 512 pixels.
    assert len(learned["heart"][0].modes) <= 2  # But for place and size, only the aspect varies.


@pytest.mark.parametrize("size", [256, 512, 1300])
def test_an_outline_that_is_out_moves_to_the_edge(learned, size):
    film, truth = egg(99, size)
    rough = np.roll(ndimage.binary_dilation(truth, iterations=size // 256), size // 200, axis=1)
    refined = shape_model.refine(learned, {"heart": rough}, film)["heart"]
    assert (refined != truth).sum() < 0.5 * (rough != truth).sum()


def test_it_does_no_harm_without_evidence(learned):
    film, truth = egg(99)
    truth[:, 330:] = False  # No training mask is cut so.
    refined = shape_model.refine(learned, {"heart": truth}, np.zeros_like(film))["heart"]
    assert (refined != truth).sum() < 0.005 * truth.sum()
    truth[:, 250:260] = False
    assert shape_model.refine(learned, {"heart": truth}, film) == {}  # Two pieces.


def test_a_mode_reaches_three_deviations_and_no_further():
    circle = np.exp(2j * np.pi * np.arange(64) / 64)
    marks = [circle + amount * circle.conj() for amount in (-0.01, 0, 0.01)]
    shape = shape_model.fit(marks, np.random.default_rng(0).random((3, 1, 64, 28)))
    for asked, given in ((0.02, 0.02), (0.2, 0.03)):
        nearest = shape.nearest(2j * (circle + asked * circle.conj()) + 5)
        np.testing.assert_allclose(nearest, 2j * (circle + given * circle.conj()) + 5, atol=1e-3)


def test_it_is_stored_with_any_model_and_can_be_taken_out(run, phantoms, tmp_path, jcxr_cli):
    file, bare = tmp_path / "with.safetensors", tmp_path / "without.safetensors"
    assert "shapes of left_lung" in jcxr_cli("export", run, file, "--shape-model", phantoms).out
    film = jcxr.read(next((phantoms / "images").iterdir()))
    plain, refined = (jcxr.load(model).predict(film).masks for model in (run, file))
    assert 0 < (plain["lungs"] != refined["lungs"]).sum() < 0.1 * plain["lungs"].sum()
    np.testing.assert_array_equal(refined["lungs"], refined["left_lung"] | refined["right_lung"])
    assert to_bytes(read_model(file)) == file.read_bytes()
    assert "--no-shape-model" in jcxr_cli("export", file, tmp_path / "m.onnx").err
    assert jcxr_cli("export", file, bare, "--no-shape-model").status == 0
    assert bare.read_bytes() == (run / "model.safetensors").read_bytes()

    flags = *QUICK, "--config.predict.shape_model=true", "--config.train.steps=2"
    assert jcxr_cli("train", *flags, "--data", phantoms, "--workdir", tmp_path / "run").status == 0
    own, added = (read_model(model).shapes["heart"][0] for model in (tmp_path / "run", file))
    np.testing.assert_array_equal(own.precisions, added.precisions)

    with safetensors.safe_open(file, "numpy") as opened:
        about = opened.metadata()
    tensors = safetensors.numpy.load_file(file)
    tensors["shapes/heart/0/mean"] = tensors["shapes/heart/0/mean"][:10]
    safetensors.numpy.save_file(tensors, file, about)
    with pytest.raises(jcxr.InputError, match="shape model is not whole"):
        jcxr.load(file)


def test_too_few_films_are_refused(run, tmp_path, jcxr_cli):
    data = make_dataset(tmp_path / "few")
    result = jcxr_cli("export", run, tmp_path / "m.safetensors", "--shape-model", data)
    assert (result.status, "It takes 10" in result.err) == (2, True)
