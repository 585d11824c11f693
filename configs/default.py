"""The recipe of the bundled model. docs/model-card.md gives its data, commands and figures."""

from ml_collections import ConfigDict

from jcxr.config import load


def get_config(preset: str = "") -> ConfigDict:
    config = load("compact")
    config.model.width = 48
    config.data.trim_borders = True
    config.augment.update(flip=0.5, zoom=0.2, aspect=0.1, clutter=0.5, decoys=0.04)
    config.predict.update(average_shifts=False, average_flips=True)
    return config
