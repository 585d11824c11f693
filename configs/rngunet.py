"""RNGU-Net, and its paper's two baselines. docs/rngunet.md gives their figures, and each guess.

python -m jcxr.main --config configs/rngunet.py --data DIR           our recipe
python -m jcxr.main --config configs/rngunet.py:unet --data DIR      U-Net, by that recipe
python -m jcxr.main --config configs/rngunet.py:resunet --data DIR   U-Net with ResNet, likewise
python -m jcxr.main --config configs/rngunet.py:paper --data DIR     the paper's values
python -m jcxr.main --config configs/rngunet.py                      a demonstration on phantoms
"""

from ml_collections import ConfigDict

from jcxr.config import defaults

PRESETS = ("paper", "unet", "resunet")


def get_config(preset: str = "") -> ConfigDict:
    config = defaults()
    config.model = {
        "name": "rngunet",
        "encoder": "residual",
        "non_local": "improved",
        "decoder": "attention_unet",
        "width": 16,
    }
    config.data.size = 128
    config.loss = "dice"
    config.optimiser.update(name="muon", learning_rate=0.005)
    config.demo.update(model={"width": 8}, data={"size": 96})
    if preset in ("unet", "resunet"):
        encoder = "plain" if preset == "unet" else "residual"
        config.model.update(encoder=encoder, non_local="classic", decoder="unet")
    if preset == "paper":
        config.model.width = 32
        config.data.update(size=256, clip_percent=0.0)
        config.augment.name = "none"
        config.optimiser.update(name="adam", learning_rate=0.001, schedule="constant")
        config.optimiser.update(epsilon=1e-7, weight_decay=0.0, clip_norm=1e9)
        config.train.update(epochs=50, batch_size=32, validation_films=0)
        config.predict.update(average_shifts=False, remove_specks=False)
        config.demo.train.batch_size = 4
    return config
