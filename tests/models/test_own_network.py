"""A user's network, outside the package."""

import shutil
from pathlib import Path

import flax.linen as nn
import jax
import numpy as np
import onnxruntime
import pytest

import jcxr
from jcxr.data.case import SplitRule
from jcxr.imaging.preprocessing import Preprocessing
from jcxr.imaging.structures import Structures
from jcxr.inference.forward import forward
from jcxr.inference.options import PredictOptions
from jcxr.model_files.contents import TrainedNetwork
from jcxr.model_files.onnx.export import to_onnx
from jcxr.models import catalogue
from jcxr.models.network import Network
from tests.support import rows_of

EXAMPLES = Path(__file__).parents[2] / "examples"
SHORT = "--config.train.steps=4", "--config.data.size=16", "--config.model.width=2"


@pytest.fixture(autouse=True)
def _own_catalogue(monkeypatch):
    monkeypatch.setattr(catalogue, "_added", {})


def test_it_is_cross_validated_and_exported_and_its_model_runs_no_code(
    phantoms, tmp_path, jcxr_cli
):
    mine, out = shutil.copytree(EXAMPLES, tmp_path / "my code"), tmp_path / "study"
    config, network = mine / "small_unet_config.py", mine / "small_unet.py"
    study = "study", "--config", config, *SHORT, "--data", phantoms, "--structures=heart"
    assert jcxr_cli(*study, "--folds=2", "--out", out).status == 0
    assert len(rows_of(out / "scores.csv")) >= 20
    run = next((out / "runs").iterdir())

    catalogue._added.clear()  # As in a new process.
    shutil.copy(network, run)
    refusal = jcxr_cli("export", run, tmp_path / "m.onnx")
    assert (refusal.status, "--network FILE.py" in refusal.err) == (2, True)
    assert jcxr_cli("export", run, tmp_path / "m.onnx", "--network", network).status == 0

    network.write_text(network.read_text().replace("nn.relu", "nn.tanh"))
    assert jcxr_cli(*study, "--folds=2", "--out", out, "--list").out.count("to do") == 2
    refusal = jcxr_cli("train", *study[1:], "--workdir", run)
    assert "the network's file was" in refusal.err


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("NETWORK =", "NET =", "Set NETWORK"),
        ("import jax\n", "import jax(\n", "raised SyntaxError"),
        ("nn.max_pool", "nn.maxpool", "cannot be built (line 21)"),
        ("conv(self.outputs,", "conv(7,", "gives the shape (1, 16, 16, 7)"),
    ],
)
def test_a_mistake_in_it_is_one_line(old, new, message, phantoms, tmp_path, jcxr_cli):
    network = shutil.copytree(EXAMPLES, tmp_path / "code") / "small_unet.py"
    network.write_text(network.read_text().replace(old, new))
    config = network.with_name("small_unet_config.py")
    result = jcxr_cli("train", "--config", config, *SHORT, "--data", phantoms)
    assert (result.status, message in result.err, result.err.count("\n")) == (2, True, 1)


def test_it_cannot_take_the_name_of_one_of_ours(tmp_path):
    with pytest.raises(jcxr.InputError, match="another name"):
        jcxr.add_network(shutil.copy(EXAMPLES / "small_unet.py", tmp_path / "compact.py"))


@pytest.mark.parametrize("wrong", [None, nn.Dense, nn.Dense(1), 3, b"net.py", ["net.py"]])
def test_anything_but_a_path_is_refused_with_the_fix(wrong):
    with pytest.raises(jcxr.InputError, match=r"sets NETWORK .* pass that file's path"):
        jcxr.add_network(wrong)


def test_source_code_in_place_of_a_path_is_refused():
    with pytest.raises(jcxr.InputError, match="no network file"):
        jcxr.add_network((EXAMPLES / "small_unet.py").read_text())


def test_its_source_file_is_absolute_and_adds_it_again(tmp_path, monkeypatch):
    monkeypatch.chdir(EXAMPLES)
    name = jcxr.add_network("../examples/small_unet.py")
    module = catalogue.find(name)
    assert catalogue.source_file(name) == (EXAMPLES / "small_unet.py").resolve()
    assert catalogue.source_file("compact") is None

    copy = shutil.copy(EXAMPLES / "small_unet.py", tmp_path)
    jcxr.add_network(copy)
    assert catalogue.source_file(name) == Path(copy).resolve()
    assert catalogue.find(name) is module

    (tmp_path / "latest.py").symlink_to(copy)
    jcxr.add_network(tmp_path / "latest.py")
    assert jcxr.add_network(catalogue.source_file("latest")) == "latest"


def test_flaxs_usual_layers_export(monkeypatch):
    class Usual(nn.Module):
        outputs: int
        layers: object

        @nn.compact
        def __call__(self, x):
            x = nn.gelu(nn.GroupNorm(2)(nn.Conv(4, (3, 3))(x)))
            x = nn.max_pool(x, (3, 3), (2, 2), "SAME") + nn.avg_pool(x, (3, 2), (2, 2), "SAME")
            x = nn.elu(nn.BatchNorm(use_running_average=True)(nn.leaky_relu(x)))
            y = nn.MultiHeadDotProductAttention(2)(nn.LayerNorm()(x).reshape(len(x), -1, 4))
            x = nn.softplus(x) + nn.gelu(y.reshape(x.shape), approximate=False)
            shape = (len(x), 16, 16, 4)
            ways = [jax.image.resize(x, shape, way) for way in ("nearest", "bilinear", "cubic")]
            ways += [nn.ConvTranspose(4, (size, size), (2, 2))(x) for size in (2, 3)]
            ways += [x.repeat(2, 1).repeat(2, 2)]
            return nn.Dense(self.outputs)(nn.silu(sum(ways))) / 8

    monkeypatch.setattr(catalogue, "find", lambda _: Usual)
    network = Network("usual", {}, Structures(("heart",)), "sigmoid")
    variables = jax.device_get(network.initial_variables(0, 16))
    model = TrainedNetwork(
        network, variables, Preprocessing(16, 0), PredictOptions(False, False), False, SplitRule()
    )
    films = np.random.default_rng(0).random((3, 1, 16, 16), np.float32)
    (theirs,) = onnxruntime.InferenceSession(to_onnx(model)).run(None, {"image": films})
    assert theirs.std() > 0.01
    ours = forward(model.network, model.options, variables, films[:, 0]).maps
    np.testing.assert_allclose(theirs, ours, atol=1e-5)
