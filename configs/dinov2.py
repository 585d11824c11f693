"""A U-Net on DINOv2-small, which is fine-tuned slowly. See docs/dinov2.md.

python -m jcxr.main --config configs/dinov2.py --data DIR         for a GPU
python -m jcxr.main --config configs/dinov2.py:quick --data DIR   for a CPU
python -m jcxr.main --config configs/dinov2.py --data DIR --config.encoder_weights=WEIGHTS
python -m jcxr.main --config configs/dinov2.py        a demonstration on phantoms, with no download
"""

from ml_collections import ConfigDict

from jcxr.config import defaults

PRESETS = ("quick",)


def get_config(preset: str = "") -> ConfigDict:
    config = defaults()
    config.model = {
        "name": "encoder_decoder",
        "encoder": "dinov2",
        "decoder": "unet",
        "width": 16,
        "finest": 1,
    }
    config.data.size = 512
    config.augment.update(degrees=15.0, shift=0.12)
    config.optimiser.update(learning_rate=0.002, encoder_factor=0.01, clip_norm=1.0)
    config.train.update(batch_size=8, edge_weight=10.0)
    config.predict.average_shifts = False
    config.demo.update(encoder_weights="none", optimiser={"encoder_factor": 1.0})
    toy = {"features": 48, "depth": 2, "heads": 2, "hidden": 96, "grid": 8}
    config.demo.model = {"width": 4, "backbone": toy}
    if preset == "quick":
        config.model.update(width=8, finest=2)
        config.data.size = 192
        config.optimiser.update(name="muon", learning_rate=0.015, schedule="trapezoid")
        config.optimiser.encoder_factor = 0.0
        config.train.update(steps=400, batch_size=4, validation_films=0)
    return config
