import shutil

import numpy as np
import pytest
from PIL import Image

import jcxr
from jcxr.data.phantoms.radiograph import make_phantom
from jcxr.evaluation.image_quality import psnr_ssim
from jcxr.imaging.contrast import match_greys, stretch
from tests.support import picture, rows_of, save, summary_of

SMALL = {"model.width": 16, "model.blocks": 1, "model.fold": 2, "data.size": 64, "train.steps": 300}
FLAGS = ["--config=bone_suppression", *(f"--config.{key}={value}" for key, value in SMALL.items())]


def test_psnr_by_hand():
    image = picture(0) / np.float32(510)
    assert psnr_ssim(image + 0.1, image)["psnr"] == pytest.approx(20)
    assert psnr_ssim(image, image) == pytest.approx({"psnr": 100, "ssim": 1})


def test_it_learns_from_pairs_and_predict_writes_its_films(phantoms, tmp_path, jcxr_cli):
    run, out = tmp_path / "run", tmp_path / "out"
    assert jcxr_cli("train", *FLAGS, "--data", phantoms, "--workdir", run).status == 0
    summary = summary_of(run)
    assert summary["psnr"]["mean"] > summary["psnr_untouched"]["mean"] + 1
    assert summary["ssim"]["mean"] > summary["ssim_untouched"]["mean"]
    assert jcxr_cli("evaluate", "--model", run, "--data", phantoms, "--out", out).status == 0
    assert summary_of(out)["psnr"] == summary["psnr"]
    film = phantoms / "images/synthetic_0001.png"
    result = jcxr_cli("predict", film, "--model", run, "--out", tmp_path / "p")
    assert "simulated bones" in result.out
    written = np.asarray(Image.open(tmp_path / "p/suppressed/synthetic_0001.png")) / 65535
    np.testing.assert_allclose(
        written, jcxr.load(run).predict(jcxr.read(film)).suppressed, atol=1e-4
    )


def test_the_bundled_model_suppresses_a_phantoms_bones_at_another_size():
    phantom = make_phantom(12345, size=384)
    film = jcxr.Film(stretch(phantom.image))
    target = match_greys(phantom.bone_free, film.pixels)
    ours = jcxr.load("bones").predict(film).suppressed
    assert psnr_ssim(ours, target)["psnr"] > psnr_ssim(film.pixels, target)["psnr"] + 4


def test_faulty_pairs_are_named(phantoms, tmp_path, jcxr_cli):
    data = shutil.copytree(phantoms, tmp_path / "data")
    save(data / "targets/synthetic_0003.png", picture(0))
    train = "train", *FLAGS, "--data", data, "--workdir", tmp_path / "run"
    for words in (("check", data), train):
        assert "targets/synthetic_0003.png is 32x32" in jcxr_cli(*words).err
    shutil.rmtree(data / "targets")
    assert "no films without bones" in jcxr_cli(*train).err


def test_ribs_are_laid_over_chests_alone(tmp_path, jcxr_cli):
    save(tmp_path / "in/images/chest.png", np.uint8(255 * make_phantom(1).bone_free))
    save(tmp_path / "in/images/smudge.png", picture(0, (128, 128)))
    result = jcxr_cli("phantoms", tmp_path / "out", "--ribs-on", tmp_path / "in", "--size=128")
    assert (result.status, "smudge.png" in result.err) == (1, True)
    assert [row["id"] for row in rows_of(tmp_path / "out/cases.csv")] == ["chest"]
    ribbed, plain = (
        np.float32(Image.open(tmp_path / f"out/{kind}/chest.png")) for kind in ("images", "targets")
    )
    assert (ribbed - plain).min() >= -1
    assert 0.1 < (ribbed - plain > 3).mean() < 0.7
