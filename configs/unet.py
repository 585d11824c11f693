"""A U-Net on an ImageNet ResNet-18, as a start for any other pair. See docs/networks.md.

python -m jcxr.main --config configs/unet.py --data DIR
python -m jcxr.main --config configs/unet.py --data DIR --config.model.encoder=densenet121
python -m jcxr.main --config configs/unet.py        a demonstration on phantoms, with no download
"""

from ml_collections import ConfigDict

from jcxr.config import defaults


def get_config(preset: str = "") -> ConfigDict:
    config = defaults()
    config.model = {
        "name": "encoder_decoder",
        "encoder": "resnet18",
        "decoder": "unet",
        "width": 16,
    }
    config.optimiser.learning_rate = 0.002
    config.demo.model = {"encoder": "plain", "width": 8}
    return config
