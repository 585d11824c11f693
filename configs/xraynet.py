"""X-RayNet-1 (Arsalan et al., 2020). docs/xraynet.md gives its figures, and each guess.

python -m jcxr.main --config configs/xraynet.py --data DIR         our recipe
python -m jcxr.main --config configs/xraynet.py:paper --data DIR   the paper's values
python -m jcxr.main --config configs/xraynet.py                    a demonstration on phantoms
"""

from ml_collections import ConfigDict

from jcxr.config import defaults

PRESETS = ("paper",)


def get_config(preset: str = "") -> ConfigDict:
    config = defaults()
    config.model = {"name": "xraynet", "width": 64, "rectify_logits": False}
    config.demo.model = {"width": 16}
    if preset == "paper":
        config.model.rectify_logits = True
        config.data.update(size=350, clip_percent=0.0)
        config.augment.name = "translate_and_flip"
        config.loss = "balanced_softmax"
        config.optimiser.update(
            learning_rate=0.0003,
            schedule="constant",
            epsilon=1e-6,
            weight_decay=0.0,
            clip_norm=6.0,
        )
        config.train.update(epochs=20, batch_size=17)
        config.predict.update(average_shifts=False, remove_specks=False)
        config.demo.train.batch_size = 4
    return config
