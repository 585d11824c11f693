"""jcxr's own network and recipe. docs/compact.md gives its figures.

python -m jcxr.main --config configs/compact.py --data DIR         the accurate recipe
python -m jcxr.main --config configs/compact.py:quick --data DIR   a good model in seconds
python -m jcxr.main --config configs/compact.py:semi --data DIR    also learns from unmasked films
python -m jcxr.main --config configs/compact.py                    a demonstration on phantoms
"""

from ml_collections import ConfigDict

from jcxr.config import defaults

PRESETS = ("quick", "semi")


def get_config(preset: str = "") -> ConfigDict:
    config = defaults()
    config.model = {"name": "compact", "width": 32, "fold": 4, "levels": 5, "blocks": 2}
    config.data.size = 320
    config.augment.update(degrees=15.0, shift=0.12)
    config.optimiser.update(name="muon", learning_rate=0.005, schedule="trapezoid")
    config.train.edge_weight = 10.0
    config.demo.model = {"width": 24, "levels": 4}
    if preset == "quick":
        config.model.levels = 4
        config.encoder_weights = "bundled"
        config.data.size = 128
        config.augment.update(shift=0.1, aspect=0.0, elastic=0.0, gamma=0.3)
        config.augment.update(contrast=0.0, brightness=0.0, shading=0.0, noise=0.0)
        config.loss = "sigmoid_dice"
        config.optimiser.update(learning_rate=0.012, weight_decay=0.0)
        config.train.update(steps=350, max_repeats=3, validation_films=0, log_every=20)
        config.predict.average_shifts = False
    if preset == "semi":
        config.teacher.rounds = 1
        config.augment.update(flip=0.5, zoom=0.2, aspect=0.12, elastic=0.05, unmasked_factor=1.5)
        config.train.validation_films = 0  # A few films would choose the model by chance.
    return config
