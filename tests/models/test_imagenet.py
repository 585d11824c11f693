import json

import jax
import numpy as np
import pytest
import safetensors.numpy
from flax.traverse_util import flatten_dict

from jcxr import InputError
from jcxr.imaging.structures import Structures
from jcxr.model_files.reading import read_model
from jcxr.models.encoders import ENCODERS, imagenet
from jcxr.models.layers import Layers
from jcxr.models.network import Network
from tests.models.record_timm import MODELS, RECORD, film, sketch

FLAGS = ["--config=pdnet:linknet", "--config.model.position=false", "--config.data.size=32"]


def weights(name):
    try:
        return imagenet.find(name, "imagenet")
    except InputError:
        pytest.skip("huggingface.co cannot be reached")


def fresh(name):
    network = Network("encoder_decoder", {"encoder": name}, Structures(("heart",)), "sigmoid")
    return jax.tree.map(np.zeros, network.shapes(32), is_leaf=lambda x: isinstance(x, tuple))


@pytest.mark.parametrize("name", MODELS)
def test_features_equal_pytorchs(name):
    loaded = imagenet.load(weights(name), name, fresh(name))
    variables = {kind: tree["encoder"] for kind, tree in loaded.items()}
    encoder = ENCODERS[name](Layers(), 16, 32)
    pyramid = jax.jit(lambda v, x: encoder.apply(v, x, lambda x, _: x))(
        variables, film()[None, ..., None]
    )
    assert list(pyramid) == [2, 4, 8, 16, 32]
    for level, theirs in zip(pyramid.values(), json.loads(RECORD.read_text())[name], strict=True):
        np.testing.assert_allclose(sketch(np.asarray(level[0])), theirs, atol=2e-4)


def test_training_starts_from_the_weights_in_a_folder(phantoms, tmp_path, jcxr_cli, monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("jcxr.training.trainer.Trainer.compile", lambda *_: None)
    monkeypatch.setattr("jcxr.training.loop.train", stop)
    (tmp_path / "resnet18.safetensors").symlink_to(weights("resnet18"))
    flags = *FLAGS, f"--config.encoder_weights={tmp_path}", f"--data={phantoms}"
    assert jcxr_cli("train", *flags, f"--workdir={tmp_path}/run").status == 130
    ours = flatten_dict(read_model(tmp_path / "run/checkpoints/untrained.safetensors").variables)
    theirs = safetensors.numpy.load_file(weights("resnet18"))["layer3.1.conv2.weight"]
    kernel = ours["params", "encoder", "layer3.1.conv2", "kernel"]
    np.testing.assert_array_equal(kernel.transpose(3, 2, 0, 1), theirs)


def test_with_no_network_it_says_how_to_supply_the_file(phantoms, tmp_path, jcxr_cli, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "empty"))
    result = jcxr_cli("train", *FLAGS, f"--data={phantoms}", f"--workdir={tmp_path}/run")
    assert result.status == 2
    assert "timm/resnet18.a1_in1k/resolve/491b427b" in result.err
    assert "--config.encoder_weights=DIR" in result.err
    assert not (tmp_path / "run").exists()


def test_only_none_gives_a_random_start_to_an_encoder_that_has_weights(tmp_path):
    assert imagenet.find("resnet50", "none") is imagenet.find("plain", "imagenet") is None
    for source in (tmp_path, "", "imagnet"):
        with pytest.raises(InputError, match="no weights for resnet50"):
            imagenet.find("resnet50", str(source))
    with pytest.raises(InputError, match="no encoder that takes"):
        imagenet.find("plain", str(tmp_path))


def test_other_files_are_refused(tmp_path):
    (tmp_path / "pickle").write_bytes(b"\x80\x04not tensors")
    deeper = safetensors.numpy.load_file(weights("resnet18"))
    deeper["layer1.2.conv1.weight"] = deeper["layer1.1.conv1.weight"]
    safetensors.numpy.save_file(deeper, tmp_path / "resnet34")
    for file, message in (
        (tmp_path / "pickle", "cannot be read"),
        (weights("resnet50"), "does not fit"),
        (tmp_path / "resnet34", "also has layer1.2"),
    ):
        with pytest.raises(InputError, match=message):
            imagenet.load(file, "resnet18", fresh("resnet18"))
