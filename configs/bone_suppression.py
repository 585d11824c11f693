"""Bone suppression, from `images/` to `targets/`. docs/bone-suppression.md gives its figures.

python -m jcxr.main --config configs/bone_suppression.py --data DIR         a small, quick network
python -m jcxr.main --config configs/bone_suppression.py:paper --data DIR   16 blocks of 64 filters
python -m jcxr.main --config configs/bone_suppression.py                    a demonstration
"""

from ml_collections import ConfigDict

from jcxr.config import defaults

PRESETS = ("paper",)


def get_config(preset: str = "") -> ConfigDict:
    config = defaults()
    config.model = {"name": "resnet_bs", "width": 48, "blocks": 6, "fold": 4}
    config.data.update(size=256, trim_borders=True)
    config.augment.update(flip=0.5, degrees=6.0, elastic=0.03, noise=0.01)
    config.loss = "absolute_error"
    config.optimiser.update(name="muon", learning_rate=0.005, schedule="trapezoid")
    config.predict.update(average_shifts=False, average_flips=True)
    config.demo.update(model={"width": 24, "blocks": 3, "fold": 2}, train={"steps": 400})
    if preset == "paper":
        config.model.update(width=64, blocks=16, fold=1)
        config.data.update(size=512, trim_borders=False)
        config.optimiser.update(name="adam", learning_rate=0.001, weight_decay=0.0)
        config.train.update(batch_size=8, accumulate=4)
        config.predict.average_flips = False
    return config
