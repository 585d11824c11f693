"""Tests that a run flips no film whose labels would end on the wrong side."""

import shutil

import pytest

from jcxr.data.film_labels import Head
from jcxr.imaging.structures import Structures
from jcxr.models.network import Network
from jcxr.workflows.train.flips import sides_that_stay
from tests.support import QUICK


@pytest.mark.parametrize(
    ("structures", "heads", "expected"),
    [
        (("left_lung", "right_rib_3", "heart", "liver"), [Head("view", ("AP", "PA"))], []),
        (("heart", "lung_r", "rib_left_3"), [], ["lung_r", "rib_left_3"]),
        (("heart",), [Head("effusion", ("L", "None", "Right-sided"))], ["L", "Right-sided"]),
        (("heart",), [Head("left_effusion", ("no", "yes"))], ["left_effusion"]),
    ],
)
def test_sides_that_a_flip_cannot_swap_are_found(structures, heads, expected):
    network = Network("compact", {}, Structures(structures), "sigmoid", tuple(heads))
    assert sides_that_stay(network) == expected


@pytest.mark.usefixtures("on_cpu")
def test_such_a_run_ends_as_one_without_flips(phantoms, jcxr_cli, tmp_path):
    data = shutil.copytree(phantoms, tmp_path / "data")
    (data / "masks/right_lung").rename(data / "masks/lung_r")
    train = ["train", *QUICK, "--data", data, "--structures", "lung_r,heart", "--workdir"]
    flips = ["--config.augment.flip=0.5", "--config.predict.average_flips=true"]
    result = jcxr_cli(*train, tmp_path / "asked", *flips)
    assert "lung_r names a side" in result.err
    assert jcxr_cli(*train, tmp_path / "plain").status == 0
    asked, plain = (tmp_path / name / "model.safetensors" for name in ("asked", "plain"))
    assert asked.read_bytes() == plain.read_bytes()
