"""Records features of the PyTorch originals, for test_dinov2.py. It needs torch and transformers.

    python -m tests.models.record_dinov2

A tiny member of the family is recorded as the config and the tensors' shapes that transformers
saves for it. `write_folder` fills those with the same random weights here and in the tests.
"""

import json
import tempfile
from pathlib import Path

import numpy as np
import safetensors.numpy

from tests.models.record_timm import sketch

RECORD = Path(__file__).with_name("dinov2_features.json")
SMALL = "facebook/dinov2-small"
IMAGENET = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}
TINY = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "image_size": 70}
# Each is a class of transformers, what its config changes, and its image processor's config.
MEMBERS = {
    "plain": ("Dinov2Model", {}, {"image_mean": [0.53] * 3, "image_std": [0.26] * 3}),
    "swiglu": ("Dinov2Model", {"use_swiglu_ffn": True, "layer_norm_eps": 0.01}, IMAGENET),
    "registers": ("Dinov2WithRegistersModel", {"patch_size": 14}, IMAGENET),
    "grey classifier": (
        "Dinov2ForImageClassification",
        {"num_channels": 1, "patch_size": 16, "qkv_bias": False, "mlp_ratio": 2},
        {"image_mean": 0.5, "image_std": 0.25},
    ),
}
# In patches. They shrink one side of a tiny member's position embeddings, and stretch the other.
ROWS, COLUMNS = 3, 7


def film(patch, rows=ROWS, columns=COLUMNS):
    y, x = np.indices((rows * patch, columns * patch), np.float32)
    return 0.5 + 0.3 * np.sin(x / 7 + y * y / 300) + 0.2 * np.cos(x * y / 90)


def write_folder(folder, member):
    """Writes a recorded member as transformers would, and returns its tensors."""
    rng = np.random.RandomState(0)
    tensors = {}
    for name, shape in sorted(member["shapes"].items()):
        fan_in = np.prod(shape[1:]) if name.endswith("weight") else 1
        tensors[name] = np.float32(rng.standard_normal(shape) / np.sqrt(fan_in))
    folder.mkdir(exist_ok=True)
    safetensors.numpy.save_file(tensors, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(member["config"]))
    (folder / "preprocessor_config.json").write_text(json.dumps(member["preprocessor"]))
    return tensors


def features(source, preprocessor, blocks, **grid):
    """Returns sketches of the patches' tokens after each of `blocks` and the final layer norm."""
    import torch
    import transformers

    model = transformers.AutoModel.from_pretrained(source).eval()
    mean, std = (np.reshape(preprocessor[key], (-1, 1, 1)) for key in ("image_mean", "image_std"))
    image = (film(model.config.patch_size, **grid) - mean) / std
    skipped = 1 + getattr(model.config, "num_register_tokens", 0)
    with torch.no_grad():
        output = model(torch.tensor(image[None]).float(), output_hidden_states=True)
        tokens = [model.layernorm(output.hidden_states[block]) for block in blocks]
    torch.testing.assert_close(tokens[-1], output.last_hidden_state)
    return [sketch(x[0, skipped:].numpy()) for x in tokens]


def main():
    import transformers

    record = {"transformers": transformers.__version__}
    record["small"] = features(SMALL, IMAGENET, (3, 6, 9, 12))
    for name, (class_name, changes, preprocessor) in MEMBERS.items():
        model_class = getattr(transformers, class_name)
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            model_class(model_class.config_class(**TINY | changes)).save_pretrained(folder)
            saved = safetensors.numpy.load_file(folder / "model.safetensors")
            member = {
                "config": json.loads((folder / "config.json").read_text()),
                "preprocessor": preprocessor,
                "shapes": {key: tensor.shape for key, tensor in saved.items()},
            }
            write_folder(folder, member)
            member["features"] = features(folder, preprocessor, (1, 2))
            member["square"] = features(folder, preprocessor, (1, 2), rows=5, columns=5)
        record[name] = member
    RECORD.write_text(json.dumps(record) + "\n")


if __name__ == "__main__":
    main()
