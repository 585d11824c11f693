"""The bundled model's recipe: `compact`, made wider and hardened for films of any origin.

python -m jcxr.main --config configs/default.py --data DIR
python -m jcxr.main --config configs/default.py:finish --data DIR --init MODEL   a gentle last stage

docs/model-card.md gives the stages that made the bundled weights.
"""

from ml_collections import ConfigDict

from jcxr.config import load

PRESETS = ("finish",)


def get_config(preset: str = "") -> ConfigDict:
    config = load("compact")
    config.model.width = 48
    config.data.trim_borders = True
    config.augment.update(flip=0.5, zoom=0.2, aspect=0.1, clutter=0.5, decoys=0.04)
    config.predict.update(average_shifts=False, average_flips=True)
    if preset == "finish":
        config.augment.update(degrees=7.0, shift=0.06, zoom=0.12, aspect=0.05, elastic=0.015)
        config.optimiser.learning_rate = 0.001
        config.train.steps = 1200
    return config
