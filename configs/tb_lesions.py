"""Tuberculosis lesions. docs/tb-lesions.md gives their figures, and each guess.

python -m jcxr.main --config configs/tb_lesions.py --data DIR             our recipe
python -m jcxr.main --config configs/tb_lesions.py:two_class --data DIR   the paper's two classes
python -m jcxr.main --config configs/tb_lesions.py:small --data DIR       a short run, for studies
python -m jcxr.main --config configs/tb_lesions.py:paper --data DIR       the paper's values
python -m jcxr.main --config configs/tb_lesions.py                        a demonstration
"""

from ml_collections import ConfigDict

from jcxr.config import defaults

PRESETS = ("two_class", "small", "paper")


def get_config(preset: str = "") -> ConfigDict:
    config = defaults()
    config.structures, config.lung_model = "lesion", "default"
    config.model = {
        "name": "encoder_decoder",
        "encoder": "densenet121",
        "decoder": "unet",
        "width": 8,
        "finest": 4,
    }
    config.data.update(size=224, steps="R", trim_borders=True)
    config.augment.update(flip=0.5, shift=0.06, elastic=0.02, gamma=0.3, shading=0.08, noise=0.0)
    config.loss = "dice_cross_entropy"
    config.optimiser.update(learning_rate=0.0005, schedule="trapezoid")
    config.train.update(prior=0.01, epochs=20)
    config.predict.update(average_flips=True, opening=25)
    config.demo.update(structures="lesion", model={"encoder": "plain", "width": 6, "finest": 2})
    config.demo.update(
        data={"size": 96}, optimiser={"learning_rate": 0.003}, predict={"opening": 11}
    )
    if preset in ("two_class", "paper"):
        config.structures = "infiltration,opacity"
    if preset == "small":
        config.model.encoder = "resnet18"
        config.data.size = 128
        config.optimiser.learning_rate = 0.001
        config.train.update(steps=400, validation_films=0)
        config.predict.average_shifts = False
    if preset == "paper":
        config.model.update(decoder="unetpp", width=16, finest=1)
        config.data.update(size=512, clip_percent=0.0, steps="RS", margin=0.0, square=True)
        config.augment.update(name="eightfold", degrees=10.0, shift=0.1)
        config.loss = "dice_focal_tversky"
        config.optimiser.update(learning_rate=0.0001, schedule="constant")
        config.optimiser.update(epsilon=1e-7, weight_decay=0.0, clip_norm=1e9)
        config.train.update(epochs=50, batch_size=8, patience=10)
        config.predict.update(average_shifts=False, average_flips=False)
    return config
