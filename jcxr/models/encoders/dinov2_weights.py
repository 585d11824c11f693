"""Reads a member of DINOv2's family from the files that transformers saves, without PyTorch."""

import contextlib
import json
import logging
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors
from flax.traverse_util import unflatten_dict

from jcxr.errors import InputError
from jcxr.models.encoders.vit import Backbone

logger = logging.getLogger(__name__)

CONFIG = "config.json"
PREPROCESSOR_CONFIG = "preprocessor_config.json"

_WITH_REGISTERS = "dinov2_with_registers"
_MODEL_TYPES = ("dinov2", _WITH_REGISTERS)
# What transformers takes for a key that a config leaves out.
_DEFAULTS = {
    "hidden_size": 768,
    "num_hidden_layers": 12,
    "num_attention_heads": 12,
    "mlp_ratio": 4,
    "hidden_act": "gelu",
    "layer_norm_eps": 1e-6,
    "image_size": 224,
    "num_channels": 3,
    "qkv_bias": True,
    "use_swiglu_ffn": False,
}
_DEFAULTS_BY_TYPE = {
    "dinov2": {"patch_size": 14},
    _WITH_REGISTERS: {"patch_size": 16, "num_register_tokens": 4},
}
_FLOATS = ("F16", "BF16", "F32", "F64")
_CLASS_TOKEN = "embeddings.cls_token"
_UNUSED = ("embeddings.mask_token",)  # Only pretraining hides patches.


class _TensorSource(NamedTuple):
    """Names the tensors of `shape` that one parameter is made of, joined along their first axis."""

    names: list[str]
    shape: tuple[int, ...]


def read_backbone(folder: Path) -> Backbone:
    """Returns the architecture that a folder's config gives, or DINOv2-small's if it has none.

    Raises:
        InputError: if a config cannot be read, is absurd, or is of a network that jcxr lacks.
    """
    if not (folder / CONFIG).exists():
        return Backbone()
    config = _read_json(folder / CONFIG)
    if (folder / PREPROCESSOR_CONFIG).exists():
        preprocessor = _read_json(folder / PREPROCESSOR_CONFIG)
    else:
        logger.info("%s has no %s. ImageNet's mean and std stand in.", folder, PREPROCESSOR_CONFIG)
        preprocessor = {}
    try:
        return _backbone(config, preprocessor)
    except (ValueError, ArithmeticError) as error:
        raise InputError(
            f"The configs in {folder} are of no DINOv2 that jcxr can build: {error}. "
            "Give a folder that transformers saved from a Dinov2Model, with or without registers."
        ) from None


def check(file: Path, backbone: Backbone) -> None:
    """Raises an `InputError` unless `file` has just the tensors of `backbone`. It reads none."""
    with _open(file, backbone):
        pass


def read_parameters(file: Path, backbone: Backbone) -> dict[str, Any]:
    """Returns the float32 parameters of a `VisionTransformer`.

    Args:
        file: a safetensors file, or the JSON index of several.

    Raises:
        InputError: if it cannot be read, does not fit `backbone`, or has weights that are NaN.
    """
    parameters = {}
    with _open(file, backbone) as tensors:
        for path, source in _sources(backbone).items():
            parts = [shard.get_tensor(key) for shard, key in map(tensors.__getitem__, source.names)]
            tensor = np.concatenate(parts).astype(np.float32, copy=False)
            if not np.isfinite(tensor).all():
                raise InputError(f"{file} is damaged: {source.names[0]} is NaN or infinite.")
            if path.endswith("/kernel"):  # From PyTorch's OI or OIHW to HWIO.
                tensor = tensor.reshape(*tensor.shape, *(1,) * (4 - tensor.ndim))
                parameters[path] = np.ascontiguousarray(tensor.transpose(2, 3, 1, 0))
            else:
                parameters[path] = tensor.ravel()
    return unflatten_dict(parameters, sep="/")


def _read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"{path} cannot be read ({error}). Download it again.") from None
    if not isinstance(content, dict):
        raise InputError(f"{path} holds no JSON object. Download it again.")
    return content


def _backbone(config: Mapping[str, Any], preprocessor: Mapping[str, Any]) -> Backbone:
    """Translates the configs of transformers' model and image processor."""
    model_type = config.get("model_type")
    if model_type not in _MODEL_TYPES:
        raise ValueError(f"model_type is {model_type!r}, and not {' or '.join(_MODEL_TYPES)}")
    values: dict[str, Any] = {**_DEFAULTS, **_DEFAULTS_BY_TYPE[model_type], **config}
    swiglu, has_registers = values["use_swiglu_ffn"], model_type == _WITH_REGISTERS
    if not swiglu and values["hidden_act"] != "gelu":
        raise ValueError(f"hidden_act is {values['hidden_act']!r}, and not gelu")
    for key in ("hidden_size", "mlp_ratio"):
        if type(values[key]) not in (int, float):
            raise ValueError(f"{key} is {values[key]!r}, and not a number")
    if (colours := values["num_channels"]) not in (1, 3):
        raise ValueError(f"num_channels is {colours!r}, and not 1 or 3")

    hidden = int(values["hidden_size"] * values["mlp_ratio"])
    if swiglu:  # Two thirds as many units, rounded up to a multiple of 8.
        hidden = (int(hidden * 2 / 3) + 7) // 8 * 8
    patch = _side(values, "patch_size")
    mean, std = _mean_and_std(preprocessor, int(colours))
    return Backbone(
        features=values["hidden_size"],
        depth=values["num_hidden_layers"],
        heads=values["num_attention_heads"],
        hidden=hidden,
        swiglu=swiglu,
        qkv_bias=values["qkv_bias"],
        patch=patch,
        grid=_side(values, "image_size") // patch,
        registers=values["num_register_tokens"] if has_registers else 0,
        antialias=has_registers,
        epsilon=values["layer_norm_eps"],
        mean=mean,
        std=std,
    )


def _side(config: Mapping[str, Any], key: str) -> int:
    """Returns the side of a square that a config gives as one number, or as two."""
    value = config[key]
    sides = value if isinstance(value, list) and len(value) == 2 else [value, value]
    if type(sides[0]) is not int or sides[0] < 1 or sides[0] != sides[1]:
        raise ValueError(f"{key} is {value!r}, and not the side of a square")
    return sides[0]


def _mean_and_std(preprocessor: Mapping[str, Any], colours: int) -> tuple[Any, Any]:
    """Returns what an image processor standardises each colour by, with ImageNet's as defaults."""
    scale = preprocessor.get("rescale_factor", 1 / 255)
    is_usual = isinstance(scale, float) and abs(255 * scale - 1) < 1e-3
    if not is_usual or preprocessor.get("do_rescale") is False:
        raise ValueError("its image processor does not scale images to 0 to 1")
    if preprocessor.get("do_normalize") is False:
        return (0.0,) * colours, (1.0,) * colours

    def per_colour(key: str, default: Any) -> tuple[Any, ...]:
        value = preprocessor.get(key) or list(default[:colours])
        values = value if isinstance(value, list) else [value]
        if len(values) not in (1, colours):
            raise ValueError(f"{key} has {len(values)} colours, and the network {colours}")
        return tuple(values * (colours // len(values)))

    return per_colour("image_mean", Backbone.mean), per_colour("image_std", Backbone.std)


def _sources(backbone: Backbone) -> dict[str, _TensorSource]:
    """Returns where each parameter of a `VisionTransformer` lies in a file, by its path."""
    features, hidden = backbone.features, backbone.hidden
    sources = {}

    def add(path: str, name: str, *shape: int) -> None:
        sources[path] = _TensorSource([name], shape)

    def add_layer(path: str, names: list[str], *shape: int, bias: bool = True) -> None:
        weight = "kernel" if len(shape) > 1 else "scale"
        sources[f"{path}/{weight}"] = _TensorSource([f"{name}.weight" for name in names], shape)
        if bias:
            sources[f"{path}/bias"] = _TensorSource([f"{name}.bias" for name in names], shape[:1])

    add("class_token", _CLASS_TOKEN, 1, 1, features)
    add("positions", "embeddings.position_embeddings", 1, 1 + backbone.grid**2, features)
    if backbone.registers:
        add("registers", "embeddings.register_tokens", 1, backbone.registers, features)
    patch_shape = len(backbone.mean), backbone.patch, backbone.patch
    add_layer("patches", ["embeddings.patch_embeddings.projection"], features, *patch_shape)
    mlp_in, mlp_out = ("weights_in", "weights_out") if backbone.swiglu else ("fc1", "fc2")
    units = 2 * hidden if backbone.swiglu else hidden
    for index in range(backbone.depth):
        ours, theirs = f"block_{index}", f"encoder.layer.{index}"
        for number, branch in enumerate(("attention", "mlp"), 1):
            add_layer(f"{ours}/{branch}_norm", [f"{theirs}.norm{number}"], features)
            add(f"{ours}/{branch}_scale", f"{theirs}.layer_scale{number}.lambda1", features)
        qkv = [f"{theirs}.attention.attention.{part}" for part in ("query", "key", "value")]
        add_layer(f"{ours}/qkv", qkv, features, features, bias=backbone.qkv_bias)
        add_layer(f"{ours}/attention_out", [f"{theirs}.attention.output.dense"], features, features)
        add_layer(f"{ours}/mlp_in", [f"{theirs}.mlp.{mlp_in}"], units, features)
        add_layer(f"{ours}/mlp_out", [f"{theirs}.mlp.{mlp_out}"], features, hidden)
    add_layer("norm", ["layernorm"], features)
    return sources


@contextlib.contextmanager
def _open(file: Path, backbone: Backbone) -> Iterator[dict[str, tuple[Any, str]]]:
    """Opens weights that fit `backbone`, and gives each tensor's open file and key, by its name.

    A classifier's file has its transformer under a prefix, which the names leave out.
    """
    with contextlib.ExitStack() as stack:
        try:
            shards = [stack.enter_context(safetensors.safe_open(f, "numpy")) for f in _files(file)]
        except (safetensors.SafetensorError, OSError) as error:
            raise InputError(f"{file} cannot be read ({error}). Download it again.") from None
        homes = {key: shard for shard in shards for key in shard.keys()}  # noqa: SIM118
        prefixes = [key.removesuffix(_CLASS_TOKEN) for key in homes if key.endswith(_CLASS_TOKEN)]
        prefix = min(prefixes, key=len, default="")
        tensors = {
            key.removeprefix(prefix): (shard, key)
            for key, shard in homes.items()
            if key.startswith(prefix)
        }
        if misfit := _misfit(tensors, backbone):
            has_config = file.with_name(CONFIG).exists()
            expected = f"its {CONFIG}" if has_config else "DINOv2-small"
            raise InputError(
                f"{file} does not fit {expected}: {misfit}. Give a folder with the weights and "
                f"the {CONFIG} of one DINOv2, as transformers saves them."
            )
        yield tensors


def _files(file: Path) -> list[Path]:
    """Lists `file`, or the files beside it that it is the index of."""
    if file.suffix != ".json":
        return [file]
    homes = _read_json(file).get("weight_map")
    names = list(homes.values()) if isinstance(homes, dict) else []
    if not names or not all(isinstance(name, str) and Path(name).name == name for name in names):
        raise InputError(f"{file} is no index of safetensors files beside it. Give their folder.")
    return [file.parent / name for name in sorted(set(names))]


def _misfit(tensors: Mapping[str, tuple[Any, str]], backbone: Backbone) -> str:
    """Describes the first way in which `tensors` are not those of `backbone`, or returns ""."""
    shapes = {name: each.shape for each in _sources(backbone).values() for name in each.names}
    for name, shape in shapes.items():
        if name not in tensors:
            return f"it lacks {name}"
        shard, key = tensors[name]
        found = shard.get_slice(key)
        if tuple(found.get_shape()) != shape:
            return f"{name} is {tuple(found.get_shape())}, and not {shape}"
        if found.get_dtype() not in _FLOATS:
            return f"{name} is of the type {found.get_dtype()}"
    for name, (shard, key) in tensors.items():
        is_needless = name in shapes or name in _UNUSED or 0 in shard.get_slice(key).get_shape()
        if name.startswith(("embeddings.", "encoder.")) and not is_needless:
            return f"it also has {name}"
    return ""
