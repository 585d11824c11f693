"""Records features of the PyTorch originals, for test_imagenet.py. It needs torch and timm.

python -m tests.models.record_timm
"""

import json
from pathlib import Path

import numpy as np

RECORD = Path(__file__).with_name("timm_features.json")
MODELS = {"resnet18": "a1_in1k", "resnet50": "a1_in1k", "densenet121": "ra_in1k"}


def film():
    y, x = np.indices((64, 96), np.float32)
    return 0.5 + 0.3 * np.sin(x / 7 + y * y / 300) + 0.2 * np.cos(x * y / 90)


def sketch(features):
    """Returns eight random projections of (H, W, C), which any change to a value would move."""
    directions = np.random.RandomState(0).standard_normal((8, features.size))
    return (directions @ np.ravel(features) / np.sqrt(features.size)).round(6).tolist()


def main():
    import timm
    import torch

    record = {}
    for name, weights in MODELS.items():
        model = timm.create_model(f"{name}.{weights}", pretrained=True, features_only=True).eval()
        mean, std = (torch.tensor(model.pretrained_cfg[k])[:, None, None] for k in ("mean", "std"))
        with torch.no_grad():
            levels = model((torch.tensor(film()) - mean)[None] / std)
            if name == "densenet121":  # timm's middle levels stop short of the transition's norm.
                for n in (1, 2, 3):
                    levels[n] = getattr(model, f"features_transition{n}").norm(levels[n])
        record[name] = [sketch(level[0].permute(1, 2, 0).numpy()) for level in levels]
    RECORD.write_text(json.dumps(record) + "\n")


if __name__ == "__main__":
    main()
