"""Tests DINOv2 against transformers' recorded features, and from its files to an ONNX one."""

import json
import shutil

import jax
import jax.numpy as jnp
import numpy as np
import onnxruntime
import pytest
import safetensors.numpy

import jcxr
from jcxr import InputError
from jcxr.data.case import SplitRule
from jcxr.imaging.preprocessing import Preprocessing
from jcxr.imaging.structures import Structures
from jcxr.inference.forward import compile_forward
from jcxr.inference.options import PredictOptions
from jcxr.model_files.contents import TrainedNetwork
from jcxr.model_files.onnx.export import to_onnx
from jcxr.model_files.reading import read_model
from jcxr.model_files.writing import to_bytes
from jcxr.models.encoders import dinov2_weights, imagenet, pretrained
from jcxr.models.encoders.dinov2 import tapped_blocks
from jcxr.models.encoders.vit import Backbone, VisionTransformer
from jcxr.models.layers import Layers
from jcxr.models.network import Network
from jcxr.ops import platforms
from tests.models.record_dinov2 import MEMBERS, RECORD, film, write_folder
from tests.models.record_timm import sketch
from tests.support import chest_batch

RECORDED = json.loads(RECORD.read_text())
OPTIONS = {"encoder": "dinov2", "decoder": "fcn", "width": 2}
NETWORK = Network("encoder_decoder", OPTIONS, Structures(("lungs", "heart")), "sigmoid")


@pytest.fixture(autouse=True)
def _as_on_a_cpu_without_bfloat16(on_cpu, monkeypatch):
    monkeypatch.setattr(platforms, "_cpu_has_bfloat16", lambda: False)


@pytest.fixture
def folder(tmp_path):
    write_folder(tmp_path / "weights", RECORDED["plain"])
    return tmp_path / "weights"


def features(source, **grid):
    """Returns the tokens that the decoder gets, of the weights that `source` names."""
    network, file = pretrained.find_weights(NETWORK, str(source))
    backbone = Backbone.from_options(network.options["backbone"])
    variables = {"params": dinov2_weights.read_parameters(file, backbone)}
    module, blocks = VisionTransformer(Layers(), backbone), tapped_blocks(backbone.depth)
    run = jax.jit(lambda variables, x: module.apply(variables, x, blocks))
    return np.asarray(run(variables, film(backbone.patch, **grid)[None, ..., None]))


def assert_sketches_equal(tokens, recorded, tolerance=2e-5):
    np.testing.assert_allclose(list(map(sketch, tokens)), recorded, rtol=0, atol=tolerance)


def edit_json(path, changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_the_published_features_equal_pytorchs_and_bfloat16_products_come_close(monkeypatch):
    try:
        imagenet.find("dinov2", "imagenet")
    except InputError:
        pytest.skip("huggingface.co cannot be reached")
    exact = features("imagenet")
    assert_sketches_equal(exact, RECORDED["small"], 1e-4)
    monkeypatch.setattr(platforms, "_cpu_has_bfloat16", lambda: True)
    assert 1e-4 < np.linalg.norm(features("imagenet") - exact) / np.linalg.norm(exact) < 0.03


@pytest.mark.parametrize("name", MEMBERS)
def test_each_member_of_the_family_equals_pytorchs(name, tmp_path):
    write_folder(tmp_path, RECORDED[name])
    assert_sketches_equal(features(tmp_path), RECORDED[name]["features"])
    assert_sketches_equal(features(tmp_path, rows=5, columns=5), RECORDED[name]["square"])


@pytest.mark.parametrize(
    ("features", "depth", "heads", "swiglu", "theirs"),
    [
        (384, 12, 6, False, 22_056_576),
        (768, 12, 12, False, 86_580_480),
        (1024, 24, 16, False, 304_368_640),
        (1536, 40, 24, True, 1_136_480_768),
    ],
)
def test_the_published_sizes_have_their_parameters(
    features, depth, heads, swiglu, theirs, tmp_path
):
    config = {"hidden_size": features, "num_hidden_layers": depth, "num_attention_heads": heads}
    config |= {"model_type": "dinov2", "image_size": 518, "use_swiglu_ffn": swiglu}
    (tmp_path / "config.json").write_text(json.dumps(config))
    module = VisionTransformer(Layers(shapes_only=True), dinov2_weights.read_backbone(tmp_path))
    shapes = jax.eval_shape(lambda: module.init(jax.random.key(0), jnp.zeros((1, 14, 14, 1)), ()))
    unused = 3 * features  # The mask token, and the final norm, which no block was asked for.
    assert sum(x.size for x in jax.tree.leaves(shapes)) == theirs - unused


def test_weights_may_be_in_several_files_and_in_bfloat16(folder):
    tensors = safetensors.numpy.load_file(folder / "model.safetensors")
    (folder / "model.safetensors").unlink()
    homes = {name: f"part-{index % 2}.safetensors" for index, name in enumerate(tensors)}
    for file in set(homes.values()):
        part = {name: x.astype(jnp.bfloat16) for name, x in tensors.items() if homes[name] == file}
        safetensors.numpy.save_file(part, folder / file)
    (folder / imagenet.INDEX).write_text(json.dumps({"weight_map": homes}))
    assert_sketches_equal(features(folder), RECORDED["plain"]["features"], 0.05)

    (folder / "part-1.safetensors").unlink()
    with pytest.raises(InputError, match="cannot be read"):
        features(folder)
    edit_json(folder / imagenet.INDEX, {"weight_map": {"a": "../part-0.safetensors"}})
    with pytest.raises(InputError, match="no index of safetensors files beside it"):
        features(folder)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": "dinov3_vit"}, "model_type is 'dinov3_vit'"),
        ({"model_type": ["dinov2"]}, "model_type is"),
        ({"hidden_act": "relu"}, "hidden_act is 'relu'"),
        ({"hidden_size": 10**9}, "features cannot be 1000000000"),
        ({"hidden_size": "16"}, "hidden_size is '16'"),
        ({"hidden_size": 4096, "num_hidden_layers": 60}, "over 2,000,000,000 parameters"),
        ({"num_hidden_layers": 10**6}, "depth cannot be"),
        ({"num_attention_heads": 0}, "heads cannot be 0"),
        ({"num_attention_heads": 3}, "3 heads do not divide 16"),
        ({"num_channels": 4}, "num_channels is 4"),
        ({"mlp_ratio": float("inf")}, "no DINOv2"),
        ({"image_size": 10**6}, "grid cannot be"),
        ({"patch_size": 0}, "patch_size is 0"),
        ({"patch_size": [14, 16]}, "not the side of a square"),
        ({"layer_norm_eps": float("nan")}, "epsilon cannot be nan"),
        ({"qkv_bias": "no"}, "true or false"),
        ({"image_std": [0, 0, 0]}, "mean and std"),
        ({"image_mean": [124, 116, 104]}, "mean and std"),
        ({"image_mean": [0.5, 0.5]}, "image_mean has 2 colours"),
        ({"do_rescale": False}, "does not scale"),
        ({"num_hidden_layers": 3}, "it lacks encoder.layer.2"),
        ({"num_hidden_layers": 1}, "it also has encoder.layer.1"),
        ({"hidden_size": 32}, r"cls_token is \(1, 1, 16\), and not \(1, 1, 32\)"),
    ],
)
def test_a_config_that_is_absurd_or_unsupported_or_untrue_is_refused(changes, message, folder):
    for name in (dinov2_weights.CONFIG, dinov2_weights.PREPROCESSOR_CONFIG):
        edit_json(folder / name, changes)
    with pytest.raises(InputError, match=message):
        pretrained.find_weights(NETWORK, str(folder))


def test_damaged_and_missing_files_are_refused(folder):
    weights = folder / "model.safetensors"
    tensors = safetensors.numpy.load_file(weights)
    for bias, message in ((np.full(16, np.nan), "is NaN"), (np.zeros(16, np.int8), "type I8")):
        safetensors.numpy.save_file(tensors | {"layernorm.bias": bias}, weights)
        with pytest.raises(InputError, match=message):
            features(folder)
    for damage, message in (
        (lambda: (folder / "config.json").write_text("[]"), "no JSON object"),
        (lambda: (folder / "config.json").write_text("{"), "config.json cannot be read"),
        ((folder / "config.json").unlink, "does not fit DINOv2-small"),
        (lambda: weights.write_bytes(b"\x80\x04a pickle"), "safetensors cannot be read"),
        (weights.unlink, "no weights for dinov2"),
    ):
        damage()
        with pytest.raises(InputError, match=message):
            features(folder)


def small_model(folder):
    network, file = pretrained.find_weights(NETWORK, str(folder))
    variables = pretrained.load(file, network, network.initial_variables(0, 40))
    options = PredictOptions(average_shifts=False, remove_specks=False)
    return TrainedNetwork(network, variables, Preprocessing(40), options, True, SplitRule())


@pytest.mark.parametrize("name", ["registers", "swiglu"])
def test_onnx_is_float32_and_equal_even_on_a_cpu_with_bfloat16(name, tmp_path, monkeypatch):
    write_folder(tmp_path, RECORDED[name])
    model, films = small_model(tmp_path), chest_batch(40).image[..., 0]
    forward = compile_forward(model.network, model.options, model.variables, 40)
    monkeypatch.setattr(platforms, "_cpu_has_bfloat16", lambda: True)
    theirs = onnxruntime.InferenceSession(to_onnx(model)).run(None, {"image": films[:, None]})[0]
    assert np.ptp(theirs) > 1e-2
    np.testing.assert_allclose(theirs, [forward(film).maps for film in films], atol=1e-5)


def test_a_model_file_with_an_absurd_backbone_is_refused(folder):
    model = small_model(folder)
    model.network.options["backbone"]["depth"] = 10**9
    (folder / "absurd").write_bytes(to_bytes(model))
    with pytest.raises(InputError, match="depth cannot be"):
        read_model(folder / "absurd")


def test_a_frozen_transformer_has_no_backward_pass(folder):
    model, films = small_model(folder), chest_batch(40).image

    def products(network):
        def loss(params):
            return network.module(Layers()).apply(model.variables | {"params": params}, films).sum()

        program = jax.jit(jax.grad(loss)).lower(model.variables["params"])
        return program.as_text().count("dot_general")

    assert products(pretrained.frozen(model.network)) < products(model.network) / 2


def test_a_run_needs_its_folder_of_weights_only_to_begin(
    folder, phantoms, tmp_path, jcxr_cli, monkeypatch
):
    flags = ["train", "--config=dinov2:quick", f"--data={phantoms}", "--config.data.size=32"]
    flags += ["--config.model.decoder=fcn", "--config.model.width=2", "--config.augment.name=none"]
    flags += ["--config.train.steps=2", "--config.train.batch_size=1", "--config.loss=dice"]
    flags += ["--config.optimiser.encoder_factor=0", "--config.optimiser.name=adam"]
    first = *flags, f"--config.encoder_weights={folder}", f"--workdir={tmp_path}/first"
    assert jcxr_cli(*first).status == 0
    theirs = safetensors.numpy.load_file(folder / "model.safetensors")["layernorm.weight"]
    shutil.rmtree(folder)

    def assert_holds_the_weights(location):
        model = read_model(location)
        assert model.network.options["backbone"]["mean"] == [0.53] * 3
        ours = model.variables["params"]["encoder"]["transformer"]["norm"]["scale"]
        np.testing.assert_array_equal(ours, theirs)

    def stop(*_):
        raise KeyboardInterrupt

    assert jcxr_cli(*first).status == 0
    assert_holds_the_weights(tmp_path / "first")
    monkeypatch.setattr("jcxr.training.trainer.Trainer.compile", lambda *_: None)
    monkeypatch.setattr("jcxr.training.loop.train", stop)
    second = *flags, f"--init={tmp_path}/first", f"--workdir={tmp_path}/second"
    assert jcxr_cli(*second).status == 130
    assert_holds_the_weights(tmp_path / "second/checkpoints/untrained.safetensors")
    refusal = jcxr_cli(*second, "--config.model.encoder=plain").err
    assert "add --config.model.encoder=dinov2." in refusal


def test_the_demonstration_downloads_nothing():
    config = jcxr.get_config("dinov2")
    assert config.demo.encoder_weights == "none"
    options = {**OPTIONS, "backbone": config.demo.model.backbone.to_dict()}
    network = Network("encoder_decoder", options, NETWORK.structures, "sigmoid")
    network, file = pretrained.find_weights(network, "none")
    assert (file, network.options["backbone"]["depth"]) == (None, 2)
