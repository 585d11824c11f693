"""The bundled model's recipe: `compact`, made wider and hardened for films of any origin.

python -m jcxr.main --config configs/default.py --data DIR
python -m jcxr.main --config configs/default.py:finish --data DIR --init MODEL   a gentle last stage

launch/default_model.sh makes the bundled weights with the presets `bundled` and `teacher`.
"""

from ml_collections import ConfigDict

from jcxr.config import load

PRESETS = ("finish", "bundled", "teacher")


def get_config(preset: str = "") -> ConfigDict:
    config = load("compact")
    config.model.width = 48
    config.checks = True
    config.data.trim_borders = True
    config.augment.update(flip=0.5, zoom=0.2, aspect=0.1, clutter=0.5, decoys=0.04)
    config.augment.update(disease=0.3, markers=0.4)
    config.predict.update(average_shifts=False, average_flips=True, ctr_interval=True)
    if preset == "finish":
        config.augment.update(degrees=7.0, shift=0.06, zoom=0.12, aspect=0.05, elastic=0.015)
        config.optimiser.learning_rate = 0.001
        config.train.steps = 1200
    if preset in ("bundled", "teacher"):  # Thousands of films need less augmentation.
        config.model_labelled = "left_clavicle right_clavicle"
        config.structures = f"left_lung right_lung lungs_with_heart heart {config.model_labelled}"
        config.augment.update(flip=0.15, degrees=10.0, shift=0.08, zoom=0.16, elastic=0.025)
        config.augment.clutter = 0.35
        config.train.update(validation_films=0, unmasked_share=0.1, log_every=100)
        config.predict.average_flips = False
    if preset == "teacher":  # Frozen DINOv2 makes other mistakes than `compact` does.
        frozen = load("dinov2", "quick")
        config.model, config.optimiser, config.demo = frozen.model, frozen.optimiser, frozen.demo
        config.model.width = 16
        config.data.size = 256
    return config
